local PAGE_LINES = 2000
local PAGE_BYTES = 50000
local MAX_LISTED_FILES = 1000
local MAX_MATCHES = 200
local READ_ONLY = { readOnlyHint = true }
local PATH_DESCRIPTION = "From the hub's folder, such as workspace/notes.md"

---@param ctx Ctx
---@param path string
---@return string
local function read_text(ctx, path)
  local content = ctx.files.read(path)
  if not utf8.len(content) then
    error(path .. " is not UTF-8 text", 0)
  end
  return content
end

tool "read_file" {
  description = "Read a text file. A long one comes in pages, and each page says where the next begins.",
  params = {
    path = t.string(PATH_DESCRIPTION),
    offset = t.integer("The first line, from 1"):min(0):optional(1),
    limit = t.integer("How many lines"):min(1):optional(PAGE_LINES),
  },
  uses = { hub_files = true },
  annotations = READ_ONLY,
  run = function(args, ctx)
    local lines = text.lines(read_text(ctx, args.path))
    local first = math.max(args.offset, 1)
    if first > math.max(#lines, 1) then
      error(("%s has only %d lines"):format(args.path, #lines), 0)
    end
    local page = {}
    local bytes = 0
    while #page < args.limit and lines[first + #page] do
      local line = lines[first + #page]
      bytes = bytes + #line + 1
      if bytes > PAGE_BYTES and #page > 0 then
        break
      end
      if #line > PAGE_BYTES then
        -- Truncate at the start of a character.
        local boundary = utf8.offset(line, 0, PAGE_BYTES + 1)
        line = line:sub(1, boundary - 1) .. "… [the line is cut]"
      end
      page[#page + 1] = line
    end
    local last = first + #page - 1
    if last < #lines then
      page[#page + 1] = ("[lines %d to %d of %d; continue with offset=%d]"):format(first, last, #lines, last + 1)
    end
    return table.concat(page, "\n")
  end,
}

tool "list_files" {
  description = "List the files that can be read.",
  params = { glob = t.string("Such as workspace/**/*.csv, *.md, or a folder"):optional "**" },
  uses = { hub_files = true },
  annotations = READ_ONLY,
  run = function(args, ctx)
    local paths = ctx.files.find(args.glob)
    if #paths == 0 then
      return "No file matches."
    end
    local listing = table.concat(paths, "\n", 1, math.min(#paths, MAX_LISTED_FILES))
    if #paths > MAX_LISTED_FILES then
      return listing .. ("\n[and %d more; narrow the glob]"):format(#paths - MAX_LISTED_FILES)
    end
    return listing
  end,
}

tool "grep_files" {
  description = "Find the lines that match a regular expression, as path:line:text.",
  params = {
    pattern = t.string "A regular expression; begin with (?i) to ignore case",
    path = t.string("A file, a folder or a glob"):optional "**",
  },
  uses = { hub_files = true },
  annotations = READ_ONLY,
  run = function(args, ctx)
    local lines = {}
    -- One extra match shows whether there are more.
    for index, match in ipairs(ctx.files.grep(args.pattern, args.path, MAX_MATCHES + 1)) do
      if index > MAX_MATCHES then
        lines[index] = "[there are more; narrow the search]"
      else
        lines[index] = ("%s:%d:%s"):format(match.path, match.line, match.text)
      end
    end
    if #lines == 0 and #ctx.files.find(args.path) == 0 then
      return "There is no readable file at " .. args.path .. "."
    end
    return #lines == 0 and "Nothing matches." or table.concat(lines, "\n")
  end,
}

tool "write_file" {
  description = "Write a file, replacing it if it exists.",
  params = { path = t.string(PATH_DESCRIPTION), content = t.string "The file's whole content" },
  uses = { hub_files = true },
  restricted = "write",
  annotations = { destructiveHint = true, idempotentHint = true },
  run = function(args, ctx)
    ctx.files.write(args.path, args.content)
    return ("Wrote %d bytes to %s."):format(#args.content, args.path)
  end,
}

tool "edit_file" {
  description = "Replace a passage that appears exactly once in a file.",
  params = {
    path = t.string(PATH_DESCRIPTION),
    old = t.string("The passage as it is"):min(1),
    new = t.string "What replaces it",
  },
  uses = { hub_files = true },
  restricted = "write",
  annotations = { destructiveHint = true },
  run = function(args, ctx)
    ctx.files.lock(args.path)
    local content = read_text(ctx, args.path)
    local old = args.old
    local new = args.new
    -- read_file shows every line ending as LF, so a passage from a CRLF file must be converted back.
    local old_crlf = text.replace(old, "\n", "\r\n")
    if text.contains(content, "\r\n") and text.contains(content, old_crlf) and not text.contains(old .. new, "\r") then
      old = old_crlf
      new = text.replace(new, "\n", "\r\n")
    end
    local parts = text.split(content, old)
    if #parts == 1 then
      error("`old` is not in " .. args.path .. "; read the file, and copy the passage exactly", 0)
    elseif #parts > 2 then
      error(("`old` appears %d times in %s; give more of the text around it"):format(#parts - 1, args.path), 0)
    end
    ctx.files.write(args.path, table.concat(parts, new))
    return "Edited " .. args.path .. "."
  end,
}
