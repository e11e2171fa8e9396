-- Paths from the repository's root. The root itself is the empty path.
local paths = {}

---@param folder string
---@param path string It may have `.` and `..` in it.
---@return string
function paths.join(folder, path)
  local parts = {}
  for part in (folder .. "/" .. path):gmatch "[^/]+" do
    if part == ".." and #parts > 0 and parts[#parts] ~= ".." then
      parts[#parts] = nil
    elseif part ~= "." then
      parts[#parts + 1] = part
    end
  end
  return table.concat(parts, "/")
end

---@param path string
---@return string
function paths.folder(path)
  return path:match "^(.*)/" or ""
end

---@param path string
---@return string
function paths.name(path)
  return path:sub(#(path:match "^.*/" or "") + 1)
end

---`path` as it is seen from `folder`, or nil if it is not in or beneath that.
---@param path string
---@param folder string
---@return string?
function paths.within(path, folder)
  if folder == "" then
    return path
  end
  return text.starts_with(path .. "/", folder .. "/") and path:sub(#folder + 2) or nil
end

local WILDCARDS = { ["*"] = "[^/]*", ["**"] = ".*", ["?"] = "[^/]", ["{"] = "(?:", [","] = "|", ["}"] = ")" }

---@param glob string
---@return string
local function as_regex(glob)
  local escaped = paths.join("", glob):gsub("[.+^$()|\\]", "\\%0")
  local pattern = escaped:gsub("%*%*/", "\0"):gsub("[*?{,}]%*?", function(found)
    return WILDCARDS[found] or WILDCARDS[found:sub(1, 1)] .. WILDCARDS["*"]
  end)
  return "^" .. pattern:gsub("\0", "(?:.*/)?") .. "$"
end

---Whether one of the globs matches, and none of those that begin with `!`.
---@param path string
---@param globs string[]
---@return boolean
function paths.matches(path, globs)
  local matched = false
  for _, glob in ipairs(globs) do
    local negation, rest = glob:match "^(!?)(.*)$"
    if regex.test(as_regex(rest), path) then
      if negation == "!" then
        return false
      end
      matched = true
    end
  end
  return matched
end

return paths
