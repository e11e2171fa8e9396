-- Release notes, from the subjects of commits.
local notes = {}

local HEADINGS = { "Breaking changes", "Features", "Fixes", "Changes" }
local HEADING_OF = { feat = "Features", fix = "Fixes" }

---Conventional commits are sorted under headings. Any others are one plain list.
---@param subjects string[]
---@return string
function notes.write(subjects)
  local groups, has_headings = {}, false
  for _, subject in ipairs(subjects) do
    local found = regex.find("^(\\w+)(?:\\([^)]*\\))?(!?): *(.+)$", subject)
    local heading = found and (found[3] == "!" and "Breaking changes" or HEADING_OF[found[2]:lower()])
    has_headings = has_headings or heading ~= nil
    local group = groups[heading or "Changes"] or {}
    group[#group + 1] = "- " .. (found and heading and found[4] or subject)
    groups[heading or "Changes"] = group
  end
  local sections = {}
  for _, heading in ipairs(HEADINGS) do
    if groups[heading] then
      sections[#sections + 1] = (has_headings and "### " .. heading .. "\n\n" or "")
        .. table.concat(groups[heading], "\n")
    end
  end
  return table.concat(sections, "\n\n")
end

return notes
