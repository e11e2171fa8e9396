-- Go modules. Their version is in their tags alone.
local paths = require "paths"

local go = {}

---@param files Tree
---@return Package[]
function go.find(files)
  local found = {}
  for _, path in ipairs(files:named "go.mod") do
    local folder = paths.folder(path)
    found[#found + 1] = {
      name = ("\n" .. files:read(path)):match '\n%s*module%s+"?([^%s"]+)',
      folder = folder,
      manifest = path,
      is_private = false,
      is_member = not folder:find "testdata",
    }
  end
  return found
end

---@param released Package[]
---@param version string
---@param warn fun(warning: string)
function go.set(_, _, released, version, warn)
  local major = assert(semver.parse(version)).major
  for _, module in ipairs(released) do
    if major >= 2 and not (module.name or ""):find("[/.]v" .. major .. "$") then
      warn(("`go get` refuses %s unless the module's path in %s ends in /v%d"):format(version, module.manifest, major))
    end
  end
end

return go
