-- Tags such as v1.4.2 or 1.4.2.
local versions = {}

---@param tag string
---@return integer[]? parts
---@return string prefix
local function parse(tag)
  local found = regex.find("^(v?)([0-9]{1,15})\\.([0-9]{1,15})\\.([0-9]{1,15})$", tag)
  if not found then
    return nil, ""
  end
  return { math.tointeger(found[3]), math.tointeger(found[4]), math.tointeger(found[5]) }, found[2]
end

---The highest release among `tags`. Pre-releases and other tags do not count.
---@param tags string[]
---@return string?
function versions.latest(tags)
  local latest, highest = nil, ""
  for _, tag in ipairs(tags) do
    local parts = parse(tag)
    local rank = parts and ("%015d%015d%015d"):format(table.unpack(parts)) or ""
    if rank > highest then
      latest, highest = tag, rank
    end
  end
  return latest
end

---The tag after `last`, written the same way, and its bare version.
---@param last string?
---@param bump "patch"|"minor"|"major"
---@return string tag
---@return string version
function versions.next(last, bump)
  local parts, prefix = parse(last or "v0.0.0")
  local major, minor, patch = table.unpack(parts or {})
  local bumped = {
    major = { major + 1, 0, 0 },
    minor = { major, minor + 1, 0 },
    patch = { major, minor, patch + 1 },
  }
  local version = table.concat(bumped[bump], ".")
  return prefix .. version, version
end

return versions
