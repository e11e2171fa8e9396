-- Release notes, from the commits and from what a changelog already says of the release.
local lists = require "lists"

local notes = {}

local MAX_ITEMS = 500

---@class Section
---@field title string? There is none for the text before the first heading.
---@field lines string[]

---@class NotesStyle
---@field level integer? That of a section's heading. With none, its title is bold.
---@field bullet string

---@type NotesStyle
notes.PLAIN = { level = 3, bullet = "-" }

-- In the order of the notes. `words` finds the same section under a title of the maintainers' own.
local GROUPS = {
  { key = "breaking", title = "Breaking changes", words = "breaking|incompatible" },
  { key = "feat", title = "Features", words = "\\b(features?|added)\\b" },
  { key = "fix", title = "Fixes", words = "fix" },
  { key = "perf", title = "Performance", words = "performance" },
  { key = "revert", title = "Reverts", words = "revert" },
  { key = "docs", title = "Documentation", words = "\\bdoc" },
  { key = "other", title = "Changes", words = "^\\W*(other|change[sd]|other changes|misc\\w*)\\W*$" },
}
local HAS_GROUP = { feat = true, fix = true, perf = true, revert = true, docs = true }
-- These change nothing for a user, so they are listed only if there is nothing else.
local IS_INTERNAL = { chore = true, ci = true, test = true, style = true, build = true }

---Whether a heading is one that notes have inside them, such as "Bug fixes".
---@param title string
---@return boolean
function notes.is_section(title)
  return regex.test("(?i)breaking|feature|added|fix|perf|change[sd]|deprecat|removed|security", title)
end

---Keeps a commit's words from being read as HTML or as a heading. Code spans stay as they are.
---@param words string
---@return string
local function escaped(words)
  local parts = text.split(words, "`")
  for index = 1, #parts do
    if index % 2 == 1 or index == #parts then
      parts[index] = parts[index]:gsub("<", "\\<")
    end
  end
  return (table.concat(parts, "`"):gsub("^#+ ", "\\%0"))
end

---@param change Change
---@param group string
---@param bullet string
---@return string[]
local function item(change, group, bullet)
  local scope = change.scope and "**" .. escaped(change.scope) .. ":** " or ""
  local words = group == "other" and escaped(change.subject) or scope .. escaped(change.description)
  local lines = { bullet .. " " .. words }
  for _, footer in ipairs(change.breaking or {}) do
    local is_code = false
    for _, line in ipairs(text.lines(text.trim(footer) == "" and "" or "\n" .. text.trim(footer))) do
      is_code = is_code ~= (line:find "^%s*```" ~= nil)
      lines[#lines + 1] = line == "" and "" or "  " .. (is_code and line or escaped(line))
    end
    lines[#lines + 1] = is_code and "  ```" or nil
  end
  return lines
end

---@param changes Change[]
---@param written string What the maintainers wrote. A change that it has already is not listed again.
---@return table<string, Change[]>
local function grouped(changes, written)
  local groups, internal, seen = {}, {}, {}
  for _, change in ipairs(changes) do
    local group = change.breaking and "breaking" or HAS_GROUP[change.type] and change.type or "other"
    local title = change.description:gsub(" %([#!]%d+%)$", "")
    local key = table.concat({ group, change.scope or "", title, table.concat(change.breaking or {}) }, "\n")
    local number = change.description:match " %(([#!]%d+)%)$"
    local is_written = not change.breaking
      and (written:find("[-*] " .. title:gsub("%p", "%%%0") .. "%.?\n") or (number and written:find(number .. "%D")))
    local is_release = change.subject:find "^Release %S*%d%.%d+%.%d%S*$"
    if not seen[key] and not is_written and not is_release then
      seen[key] = true
      local list = group == "other" and IS_INTERNAL[change.type] and internal or groups[group] or {}
      list[#list + 1] = change
      groups[group] = list ~= internal and list or groups[group]
    end
  end
  return (next(groups) or written ~= "") and groups or { other = internal[1] and internal }
end

---@param changes Change[]
---@param written Section[] What the changelog already says of this release.
---@param style NotesStyle
---@return string
function notes.write(changes, written, style)
  local sections, all_written = {}, ""
  for index, section in ipairs(written) do
    sections[index] = { title = section.title, lines = { table.unpack(section.lines) } }
    all_written = all_written .. table.concat(section.lines, "\n") .. "\n"
  end

  local groups = grouped(changes, all_written)
  for _, group in ipairs(GROUPS) do
    local position
    for index, section in ipairs(sections) do
      position = position or (regex.test("(?i)" .. group.words, section.title or "") and index or nil)
    end
    local listed = groups[group.key] or {}
    if not position and #listed > 0 then
      position = #sections + 1
      local is_alone = group.key == "other" and position == 1
      sections[position] = { title = not is_alone and group.title or nil, lines = {} }
    end
    for index = 1, math.min(#listed, MAX_ITEMS) do
      lists.extend(sections[position].lines, item(listed[index], group.key, style.bullet))
    end
    if #listed > MAX_ITEMS then
      table.insert(sections[position].lines, ("%s and %d more"):format(style.bullet, #listed - MAX_ITEMS))
    end
    if position and group.key == "breaking" then
      table.insert(sections, sections[1].title and 1 or 2, table.remove(sections, position))
    end
  end

  local parts = {}
  for _, section in ipairs(sections) do
    if section.title then
      parts[#parts + 1] = style.level and ("#"):rep(style.level) .. " " .. section.title
        or "**" .. section.title .. "**"
    end
    parts[#parts + 1] = table.concat(section.lines, "\n")
  end
  return table.concat(parts, "\n\n")
end

return notes
