-- Puts a release's notes in a changelog, in that changelog's own style.
local headings = require "headings"
local lists = require "lists"
local notes = require "notes"
local paths = require "paths"
local versions = require "versions"

local changelog = {}

-- The first that a project has is its changelog.
local NAMES = { "changelog", "changes", "history", "news", "release-notes", "release_notes", "releases" }
local ENDINGS = { ".md", ".markdown", ".rst", ".txt", "" }

---@class Entry: Heading A heading that begins a release, or the unreleased changes.
---@field version string?
---@field written string?
---@field stop integer The last line of its text.

---@class Changelog
---@field lines string[] Without their line ends.
---@field ends string[] Each line's own end.
---@field headings Heading[]
---@field entries Entry[]

---@param files Tree
---@param folder string
---@return string?
function changelog.find(files, folder)
  local by_name = {}
  for path in pairs(files.is_link) do
    by_name[path:lower()] = path
  end
  for _, place in ipairs { folder, paths.join(folder, "docs") } do
    for _, name in ipairs(NAMES) do
      for _, ending in ipairs(ENDINGS) do
        local path = by_name[paths.join(place, name .. ending):lower()]
        if path then
          return files:resolve(path)
        end
      end
    end
  end
  return nil
end

---A link target for the heading below it, in HTML or reStructuredText.
---@param line string?
---@return boolean
local function is_anchor(line)
  return line ~= nil and (line:find "^<a [ni]" or line:find "^%.%. _[^:]+:%s*$") ~= nil
end

---Link definitions, comments and anchors after a release's text belong to the file, or to the next release.
---@param line string
---@return boolean
local function is_trailer(line)
  return is_anchor(line) or (line:find "^%s*$" or line:find "^%[[^%]]+%]: " or line:find "^<!%-%-.*%-%->%s*$") ~= nil
end

---@param content string
---@param is_markdown boolean
---@return Changelog
local function parse(content, is_markdown)
  local log = { lines = {}, ends = {}, entries = {} }
  for line, line_feed in content:gmatch "([^\n]*)(\n?)" do
    if line ~= "" or line_feed ~= "" then
      local has_return = line:sub(-1) == "\r"
      log.lines[#log.lines + 1] = has_return and line:sub(1, -2) or line
      log.ends[#log.lines] = (has_return and "\r" or "") .. line_feed
    end
  end
  log.headings = not is_markdown and headings.underlined(log.lines) or markdown.headings(content)
  for _, heading in ipairs(log.headings) do
    local entry = heading --[[@as Entry]]
    local above = log.entries[#log.entries]
    local is_inside = above ~= nil and heading.level > above.level
    entry.version, entry.written = headings.version(heading.text, is_inside)
    if entry.version or (not is_inside and headings.is_unreleased(heading.text)) then
      log.entries[#log.entries + 1] = entry
    end
  end
  for index, entry in ipairs(log.entries) do
    local following = log.entries[index + 1]
    entry.stop = following and following.line - 1 or #log.lines
    for _, heading in ipairs(entry.version and {} or log.headings) do
      if heading.line > entry.line and heading.level <= entry.level and not notes.is_section(heading.text) then
        entry.stop = math.min(entry.stop, heading.line - 1)
      end
    end
    while entry.stop > entry.last_line and is_trailer(log.lines[entry.stop]) do
      entry.stop = entry.stop - 1
    end
  end
  return log
end

---Replaces the lines from `first` to `last`. Edits are made from the bottom up, so that line numbers hold.
---@param log Changelog
---@param first integer
---@param last integer
---@param new string[]
local function splice(log, first, last, new)
  local line_end = log.ends[1] == "\r\n" and "\r\n" or "\n"
  for _ = first, last do
    table.remove(log.lines, first)
    table.remove(log.ends, first)
  end
  if log.ends[first - 1] == "" then
    log.ends[first - 1] = line_end
  end
  for offset, line in ipairs(new) do
    table.insert(log.lines, first + offset - 1, line)
    table.insert(log.ends, first + offset - 1, line_end)
  end
end

---The level of the highest heading inside an entry, of those below `above`.
---@param log Changelog
---@param entry Entry
---@param above integer
---@return integer?
local function section_level(log, entry, above)
  local level
  for _, heading in ipairs(log.headings) do
    if heading.line > entry.line and heading.line <= entry.stop and heading.level > above then
      level = math.min(level or 6, heading.level)
    end
  end
  return level
end

---What the maintainers wrote under a heading. Empty sections are a template, and are left out.
---@param log Changelog
---@param entry Entry
---@param sections Section[]
local function gather(log, entry, sections)
  local level, starts = section_level(log, entry, 0), {}
  for _, heading in ipairs(log.headings) do
    starts[heading.line] = heading.level == level and heading or nil
  end
  local title, from = nil, entry.last_line + 1
  for line = from, entry.stop + 1 do
    if starts[line] or line > entry.stop then
      local body = table.concat(log.lines, "\n", from, line - 1):gsub("^%s*\n", "")
      -- Some projects say "Unreleased" on the line below the heading.
      body = title and body or regex.replace("(?i)\\A[*_(]*unreleased[*_).]*(\\s*\\n|\\z)", body, "")
      if body:find "[%w\128-\255]" and not regex.test("(?i)^\\W*(n/a|none|nothing( yet)?)\\W*$", body) then
        sections[#sections + 1] = { title = title, lines = text.lines((body:gsub("%s+$", ""))) }
      end
      if line <= entry.stop then
        local heading = starts[line]
        title = heading.last_line > line and log.lines[heading.last_line - 1] or log.lines[line]:gsub("^#+%s*", "")
        from = heading.last_line + 1
      end
    end
  end
end

---The new release's heading, modelled on the last one's, and the style of its notes.
---@param log Changelog
---@param model Entry?
---@param release NewRelease
---@param is_markdown boolean
---@return string[] lines
---@return NotesStyle
local function heading_like(log, model, release, is_markdown)
  if not model then
    local level = log.entries[1] and log.entries[1].level or 2
    local words = log.entries[1] and log.lines[log.entries[1].line]:find "%[" and "[%s]" or "%s"
    local line = ("#"):rep(level) .. " " .. words:format(release.version) .. time.format(release.now, " - %Y-%m-%d")
    return { line }, { level = math.min(level + 1, 6), bullet = "-" }
  end
  local is_underlined = model.last_line > model.line
  local line = log.lines[is_underlined and model.last_line - 1 or model.line]
  local lines = { headings.rewrite(line, assert(model.written), release) }
  local level = model.level
  if is_underlined then
    local underline = log.lines[model.last_line]
    lines[2] = underline:sub(1, 1):rep(#underline + math.max(text.length(lines[1]) - text.length(line), 0))
    if log.lines[model.line] == underline then
      table.insert(lines, 1, lines[2])
    end
  elseif release.version:find "%.0$" then
    -- Some tools give a patch release a lower heading than the others.
    for _, entry in ipairs(log.entries) do
      if entry.line >= model.line and entry.version and entry.version:find "%.0$" then
        level = math.min(level, entry.level)
        break
      end
    end
    lines[1] = lines[1]:gsub("^#+", ("#"):rep(level))
  end
  local body = table.concat(log.lines, "\n", model.last_line + 1, model.stop)
  local dated, rest = headings.redate(body:match "^%s*(%W*[Rr]eleased[^\n]*)" or "", release.now)
  if dated then
    lists.extend(lines, { "", dated .. rest })
  end
  local inner = section_level(log, model, math.min(level, 2))
  if not inner and not is_underlined then
    inner = math.min(level + 1, 6)
  end
  return lines, { level = is_markdown and inner or nil, bullet = ("\n" .. body):match "\n ?([*-]) " or "-" }
end

---The line of a heading, or of the anchor above it.
---@param log Changelog
---@param heading Heading
---@return integer
local function start_of(log, heading)
  local above = heading.line - (log.lines[heading.line - 1] == "" and 2 or 1)
  return is_anchor(log.lines[above]) and above or heading.line
end

---Keep a Changelog defines each heading's link at the end of the file.
---@param log Changelog
---@param model Entry?
---@param release NewRelease
local function define_links(log, model, release)
  local defined = {}
  for index, line in ipairs(log.lines) do
    local prefix, label, address = line:match "^%[(v?)([^%]]+)%]: +(%S+)"
    if label then
      defined[label:lower()] = { line = index, prefix = prefix, address = address }
    end
  end
  if defined.unreleased then
    local line = defined.unreleased.line
    log.lines[line] = log.lines[line]:gsub("/compare/.-%.%.", function()
      return "/compare/" .. release.tag .. ".."
    end)
  end
  local earlier = model and not defined[release.version] and defined[model.written]
  if model and earlier then
    local address = headings.relink(earlier.address, assert(model.written), release)
    local is_oldest_first = (log.lines[earlier.line - 1] or ""):find "^%[v?%d+%.%d"
    local line = earlier.line + (is_oldest_first and 1 or 0)
    splice(log, line, line - 1, { ("[%s%s]: %s"):format(earlier.prefix, release.version, address) })
  end
end

---@param content string
---@param changes Change[]
---@param release NewRelease
---@param is_markdown boolean
---@return string? content It is nil for a file that is not Markdown and has no heading to go by.
---@return string? notes With what the changelog already said of the release.
function changelog.add(content, changes, release, is_markdown)
  local mark = content:match "^\u{feff}" or ""
  local log = parse(content:sub(#mark + 1), is_markdown)
  local model, unreleased, prepared
  for _, entry in ipairs(log.entries) do
    local order = entry.version and versions.compare(entry.version, release.version)
    if order == 0 then
      prepared = prepared or entry
    elseif order == -1 and (not model or versions.compare(assert(entry.version), assert(model.version)) > 0) then
      model = entry
    elseif not order and not unreleased then
      unreleased = entry
    end
  end
  if not model and not is_markdown then
    return nil
  end

  local written = {}
  for _, entry in pairs { prepared = prepared, unreleased = unreleased } do
    gather(log, entry, written)
  end
  if prepared and #written > 0 then
    -- The maintainers have written this very entry, so only what must not be missed is added.
    changes = lists.filter(changes, function(change)
      return change.breaking
    end)
  end
  local lines, style = heading_like(log, model, release, is_markdown)
  if prepared and headings.has_title(prepared.text, assert(prepared.written)) then
    lines = table.move(log.lines, prepared.line, prepared.last_line, 1, {})
  end
  lists.extend(lines, text.lines("\n" .. notes.write(changes, written, style)))

  -- The entry goes above the last release, or below it where the oldest comes first.
  local first, last = #log.lines + 1, #log.lines
  local position = 0
  for index, entry in ipairs(log.entries) do
    position = entry == model and index or position
  end
  local above = log.entries[position - 1]
  if prepared then
    first, last = prepared.line, prepared.stop
  elseif model and above and above.version and versions.compare(above.version, assert(model.version)) < 0 then
    first, last = model.stop + 1, model.stop
  elseif model then
    first = start_of(log, model)
    last = first - 1
  elseif unreleased then
    first, last = unreleased.stop + 1, unreleased.stop
  else
    -- Earlier entries may be headed by a date alone.
    local dated = lists.filter(log.headings, function(heading)
      return heading.text:find "%d%d"
    end)
    first = dated[1] and start_of(log, dated[1]) or first
    last = first - 1
  end
  if (log.lines[last + 1] or ""):find "%S" then
    lines[#lines + 1] = ""
  end
  if (log.lines[first - 1] or ""):find "%S" then
    table.insert(lines, 1, "")
  end

  local edits = { { first, last, lines } }
  if unreleased then
    table.insert(edits, unreleased.line < first and 2 or 1, { unreleased.last_line + 1, unreleased.stop, {} })
  end
  for _, edit in ipairs(edits) do
    splice(log, edit[1], edit[2], edit[3])
  end
  define_links(log, model, release)

  for index, line in ipairs(log.lines) do
    log.lines[index] = line .. log.ends[index]
  end
  return mark .. table.concat(log.lines), notes.write(changes, written, notes.PLAIN)
end

return changelog
