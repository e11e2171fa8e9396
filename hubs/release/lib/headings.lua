-- The headings of a changelog: which release one is for, and a new one in the same style.
local versions = require "versions"

local headings = {}

local VERSION = "\\d+\\.\\d+(?:\\.\\d+)?(?:-(?:[A-Za-z]+(?:\\.?\\d+)*)|\\.?(?:a|b|rc|dev)\\d+)?"
local UNRELEASED = "(?i)^\\W*(unreleased|upcoming|not yet released|(in )?development\\W*$|latest changes"
  .. "|(dev|next|next (release|version)|tbd|master|main|head)\\W*$)|\\(unreleased\\)"
local MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"

-- The first that fits is taken. `%o` is the day with its ending, as in 6th.
local DATES = {
  { "\\d{4}-\\d\\d?-\\d\\d?", "%Y-%m-%d" },
  { "\\d{4}/\\d\\d?/\\d\\d?", "%Y/%m/%d" },
  { "\\d{4}\\.\\d\\d\\.\\d\\d", "%Y.%m.%d" },
  { "\\d\\d\\.\\d\\d\\.\\d{4}", "%d.%m.%Y" },
  { "\\d\\d?[a-z]{2} " .. MONTH .. "[a-z]*, \\d{4}", "%o %B, %Y" },
  { "\\d\\d?[a-z]{2} " .. MONTH .. "[a-z]* \\d{4}", "%o %B %Y" },
  { "\\d\\d? " .. MONTH .. " \\d{4}", "%-d %b %Y" },
  { "\\d\\d? " .. MONTH .. "[a-z]+ \\d{4}", "%-d %B %Y" },
  { MONTH .. "[a-z]* \\d\\d?[a-z]{2}, \\d{4}", "%B %o, %Y" },
  { MONTH .. " \\d\\d?, \\d{4}", "%b %-d, %Y" },
  { MONTH .. "[a-z]+ \\d\\d?, \\d{4}", "%B %-d, %Y" },
  -- Nothing says whether the day or the month comes first, so the new date leaves no doubt.
  { "\\d\\d?[/-]\\d\\d?[/-]\\d{4}", "%Y-%m-%d" },
}

---The version that a heading is for. "Upgrading from 1.2.0" and "Python 3.12" are for none.
---@param words string
---@param is_inside boolean It is under another release's heading, so it must say little more than a version.
---@return string? version
---@return string? written
function headings.version(words, is_inside)
  local before, start = words:match "^(.-)(%d+%.%d.*)$"
  local found = before
    and not regex.test("^\\d+\\.\\d+\\.([xX*]|\\d+\\.\\d)", start)
    and regex.find("^" .. VERSION, start)
  if not found then
    return nil
  end
  local _, count = before:gsub("%a%S*", "")
  local is_plain = count == 0 or regex.test("(?i)^\\W*(version|release)?\\W*v?$", before)
  local is_prose = count > 3 or regex.test("\\b(from|to|with)\\b", before) or not start:find "^%d+%.%d+%.%d"
  if (not is_plain and (is_inside or is_prose)) or (is_inside and start:find("^ %l", #found[1] + 1)) then
    return nil
  end
  return versions.read(found[1]), found[1]
end

---@param words string
---@return boolean
function headings.is_unreleased(words)
  return regex.test(UNRELEASED, words)
end

---Whether a heading says more than its version and a date, or the want of one.
---@param words string
---@param written string The version in it.
---@return boolean
function headings.has_title(words, written)
  local rest = words:sub(select(2, words:find(written, 1, true)) + 1)
  return regex.test(
    "\\pL",
    regex.replace("(?i)unreleased|upcoming|tbd|release ?date|y+-m+-d+|\\dx*|xx+|" .. MONTH .. "\\w*", rest, "")
  )
end

---The headings of reStructuredText or plain text. Each kind of underline is a level, in the order of their first use.
---@param lines string[]
---@return Heading[]? found It is nil if there are none.
function headings.underlined(lines)
  local found, levels = {}, {}
  for index = 2, #lines do
    local mark, title = lines[index]:match "^([=~^*+#-])%1%1", lines[index - 1]
    if mark and text.trim(text.replace(lines[index], mark, "")) == "" and title:find "%w" then
      local has_overline = lines[index - 2] == lines[index]
      local kind = has_overline and mark .. mark or mark
      levels[kind] = levels[kind] or #levels + 1
      levels[levels[kind]] = kind
      found[#found + 1] =
        { level = levels[kind], text = text.trim(title), line = index - (has_overline and 2 or 1), last_line = index }
    end
  end
  return found[1] and found
end

---Puts today in the place of the first date in `words`.
---@param words string
---@param now number
---@return string? before
---@return string? after
function headings.redate(words, now)
  for _, date in ipairs(DATES) do
    local found = regex.find("^(.*?)\\b" .. date[1] .. "\\b(.*)$", words)
    if found then
      local day = assert(tonumber(time.format(now, "%d")))
      local ending = (day < 11 or day > 13) and ({ "st", "nd", "rd" })[day % 10] or "th"
      return found[2] .. time.format(now, text.replace(date[2], "%o", day .. ending)), found[3]
    end
  end
  return nil
end

---@class NewRelease
---@field version string
---@field tag string
---@field last string? The tag before it.
---@field now number

---A link to an earlier release, or to its changes, turned to the new one.
---@param address string
---@param written string The earlier release's version.
---@param release NewRelease
---@return string
function headings.relink(address, written, release)
  local base, dots = address:match "^(.*/compare/).-(%.%.%.?)"
  if base and release.last then
    return base .. release.last .. dots .. release.tag
  end
  return text.replace(address, written, release.version)
end

---The line of an earlier release's heading, written for the new one. A title that it has is left out.
---@param line string
---@param written string The version in it.
---@param release NewRelease
---@return string
function headings.rewrite(line, written, release)
  local start, stop = line:find(written, 1, true)
  local before, rest = line:sub(1, start - 1), line:sub(stop + 1)
  local closing, address, after = rest:match "^([*`]*%])%((%S-)%)(.*)$"
  if closing then
    closing = closing .. "(" .. headings.relink(address, written, release) .. ")"
  else
    closing, after = rest:match "^([%]*`]*)(.*)$"
  end

  local dated, after_date = headings.redate(after, release.now)
  if dated and after_date then
    -- Of the words before the date, only "released" is no title.
    local lead = dated:match "^%W*[Rr]eleased%W*o?n? ?" or ""
    local has_title = dated:sub(#lead + 1):find "^%W*%a" and not regex.test("^\\W*" .. MONTH, dated:sub(#lead + 1))
    dated = has_title and regex.replace("^.*?\\w.*?(\\s\\W*(?:\\d|" .. MONTH .. "))", dated, "${1}") or dated
    after = dated .. after_date:match "^[)%]*_]*"
  else
    after = ""
  end
  local dated_before, after_that = headings.redate(before, release.now)
  local markup_end = rest:match "</%a+>$" or ""
  return (dated_before and dated_before .. after_that or before) .. release.version .. closing .. after .. markup_end
end

return headings
