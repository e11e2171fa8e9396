local PAGE_LINES, PAGE_BYTES, MOST_LISTED = 2000, 50000, 1000
local READS = { readOnlyHint = true }
local PATH = "From the hub's folder, such as workspace/notes.md"

---@param ctx Ctx
---@param path string
---@return string
local function read_text(ctx, path)
  local content = ctx.files.read(path)
  return utf8.len(content) and content or error(path .. " is not UTF-8 text", 0)
end

tool "read_file" {
  description = "Read a text file. A long one comes in pages, and each page says where the next begins.",
  params = {
    path = t.string(PATH),
    offset = t.integer("The first line, from 1"):min(0):optional(1),
    limit = t.integer("How many lines"):min(1):optional(PAGE_LINES),
  },
  uses = { hub_files = true },
  annotations = READS,
  run = function(args, ctx)
    local lines, first = text.lines(read_text(ctx, args.path)), math.max(args.offset, 1)
    if first > math.max(#lines, 1) then
      error(("%s has only %d lines"):format(args.path, #lines), 0)
    end
    local page, bytes = {}, 0
    while #page < args.limit and lines[first + #page] do
      local line = lines[first + #page]
      bytes = bytes + #line + 1
      if bytes > PAGE_BYTES and #page > 0 then
        break
      end
      page[#page + 1] = line
      if #line > PAGE_BYTES then
        page[#page] = line:sub(1, utf8.offset(line, 0, PAGE_BYTES + 1) - 1) .. "… [the line is cut]"
      end
    end
    local last = first + #page - 1
    if last < #lines then
      page[#page + 1] = ("[lines %d to %d of %d; go on with offset=%d]"):format(first, last, #lines, last + 1)
    end
    return table.concat(page, "\n")
  end,
}

tool "list_files" {
  description = "List the files that can be read.",
  params = { glob = t.string("Such as workspace/**/*.csv, *.md, or a folder"):optional "**" },
  uses = { hub_files = true },
  annotations = READS,
  run = function(args, ctx)
    local paths = ctx.files.find(args.glob)
    local more = #paths > MOST_LISTED and ("\n[and %d more; narrow the glob]"):format(#paths - MOST_LISTED) or ""
    return #paths == 0 and "No file matches." or table.concat(paths, "\n", 1, math.min(#paths, MOST_LISTED)) .. more
  end,
}

tool "grep_files" {
  description = "Find the lines that match a regular expression, as path:line:text.",
  params = {
    pattern = t.string "A regular expression; begin with (?i) to ignore case",
    path = t.string("A file, a folder or a glob"):optional "**",
  },
  uses = { hub_files = true },
  annotations = READS,
  run = function(args, ctx)
    local most, lines = 200, {}
    for index, match in ipairs(ctx.files.grep(args.pattern, args.path, most + 1)) do
      lines[index] = index > most and "[there are more; narrow the search]"
        or ("%s:%d:%s"):format(match.path, match.line, match.text)
    end
    if #lines == 0 and #ctx.files.find(args.path) == 0 then
      return "No file that can be read is at " .. args.path .. "."
    end
    return #lines == 0 and "Nothing matches." or table.concat(lines, "\n")
  end,
}

tool "write_file" {
  description = "Write a file, in place of any that is there.",
  params = { path = t.string(PATH), content = t.string "All that it is to hold" },
  uses = { hub_files = true },
  restricted = "write",
  annotations = { destructiveHint = true, idempotentHint = true },
  run = function(args, ctx)
    ctx.files.write(args.path, args.content)
    return ("Wrote %d bytes to %s."):format(#args.content, args.path)
  end,
}

tool "edit_file" {
  description = "Replace a passage that stands exactly once in a file.",
  params = { path = t.string(PATH), old = t.string("The passage as it is"):min(1), new = t.string "What replaces it" },
  uses = { hub_files = true },
  restricted = "write",
  annotations = { destructiveHint = true },
  run = function(args, ctx)
    ctx.files.lock(args.path)
    local content, old, new = read_text(ctx, args.path), args.old, args.new
    -- read_file shows every line end as LF.
    local as_saved = text.replace(old, "\n", "\r\n")
    if text.contains(content, "\r\n") and text.contains(content, as_saved) and not text.contains(old .. new, "\r") then
      old, new = as_saved, text.replace(new, "\n", "\r\n")
    end
    local parts = text.split(content, old)
    if #parts == 1 then
      error("`old` is not in " .. args.path .. "; read the file, and copy the passage exactly", 0)
    elseif #parts > 2 then
      error(("`old` stands %d times in %s; give more of the text around it"):format(#parts - 1, args.path), 0)
    end
    ctx.files.write(args.path, table.concat(parts, new))
    return "Edited " .. args.path .. "."
  end,
}
