-- The old version in files that are not manifests: a README, a constant, an install script.
local git = require "git"
local paths = require "paths"
local versions = require "versions"

local mentions = {}

local MAX_LISTED = 10
-- These are expected to name old versions, and other projects' versions.
local EXPECTED = "(?i)(^|/)(change|history|news|release.notes)[^/]*$|lock(\\.\\w+)?$|(^|/)go\\.(sum|mod)$"

---Replaces `old` where it is a whole version, and not a part of `11.2.3`, `1.2.30` or `1.2.3-rc.1`.
---@param content string
---@param old string
---@param new string
---@return string
function mentions.replace(content, old, new)
  local replaced = content:gsub("()" .. old:gsub("%p", "%%%0") .. "()", function(start, stop)
    local before, after = content:sub(math.max(start - 2, 1), start - 1), content:sub(stop, stop + 8):lower()
    local label = after:match "^[.-]?(%a+)"
    local goes_on = after:find "^%.?%d"
      or (label and versions.read("0.0.0" .. label))
      or label == "pre"
      or label == "post"
    return not (before:find "%d%.?$" or goes_on) and new or nil
  end)
  return replaced
end

---@param files Tree
---@param name string A path from the repository's root, or a glob.
---@return string[]
local function named(files, name)
  local found = { files:resolve(paths.join("", name)) }
  for _, path in ipairs(#found == 0 and name:find "[*?]" and files.paths or {}) do
    found[#found + 1] = paths.matches(path, { name }) and path or nil
  end
  if #found == 0 then
    error {
      message = ("files= names %s, which is not a committed file"):format(name),
      hint = "give its path from the repository's root",
    }
  end
  return found
end

---Sets the version in the files that `files=` names.
---@param files Tree
---@param names string[]
---@param olds string[] The versions that such a file may have, the likeliest first.
---@param version string
function mentions.set(files, names, olds, version)
  for _, name in ipairs(names) do
    local is_set = false
    for _, path in ipairs(named(files, name)) do
      local content = files:read(path)
      for _, old in ipairs(olds) do
        local edited = mentions.replace(content, old, version)
        local as_python = versions.for_python(old)
        if edited == content and as_python then
          edited = mentions.replace(content, as_python, versions.for_python(version) or version)
        end
        if edited ~= content then
          files:write(path, edited)
          break
        end
      end
      is_set = is_set or files.changed[path] ~= nil or text.contains(content, version)
    end
    if not is_set then
      error {
        message = ("files= names %s, which does not say %s"):format(name, olds[1]),
        hint = "leave it out, or write that version in it and commit",
      }
    end
  end
end

---Says which files keep the old version, since only their owner knows whether they mean this project's.
---@param files Tree
---@param folder string
---@param old string
---@param warn fun(warning: string)
function mentions.warn_of_others(files, folder, old, warn)
  local pattern = "(^|[^0-9.])" .. old:gsub("[.+]", "[%0]") .. "($|[^0-9])"
  local output = files.repo.try("grep", "--no-color", "-I", "-l", "-z", "-E", pattern, "--", git.literal(folder))
  local found = {}
  for path in (output or ""):gmatch "[^\0]+" do
    found[#found + 1] = not files.changed[path] and not regex.test(EXPECTED, path) and path or nil
  end
  if #found > 0 then
    local more = #found > MAX_LISTED and (" and %d more"):format(#found - MAX_LISTED) or ""
    local listed = table.concat(found, ", ", 1, math.min(#found, MAX_LISTED))
    warn(("these still say %s; files= sets the version in them: %s%s"):format(old, listed, more))
  end
end

return mentions
