-- Python projects with a pyproject.toml, and uv's workspaces.
local paths = require "paths"
local tree = require "tree"
local versions = require "versions"

local get, pointer = tree.get, tree.pointer
local python = {}

-- With one of these, the version comes from the tags, or from Cargo.toml.
local SET_ELSEWHERE = "(?i)setuptools.scm|setuptools.git.versioning|-vcs|versioningit|versioneer|dynamic.versioning"
  .. "|flit.scm|maturin|^pbr"
local VERSION_MODULES = { ".py", "/__init__.py", "/__version__.py", "/_version.py", "/version.py", "/__about__.py" }

---@param name string
---@return string
local function normalized(name)
  return (name:lower():gsub("[-_.]+", "_"))
end

---A line that sets a variable to a version, as three groups. A file may also hold nothing but the version.
---@param path string
---@param variable string?
---@return string
local function version_pattern(path, variable)
  if not path:find "%.py$" then
    return "\\A(\\x{feff}?\\s*)(\\d\\S*)(\\s*)\\z"
  end
  local names = variable and regex.escape(variable) or "__version__|VERSION|version"
  return "(?m)^(\\x{feff}?(?:(?:" .. names .. ")[ \\t]*(?::[^=\\n]+)?=[ \\t]*)+[\"']v?)(\\d[^\"'\\n]*)([\"'])"
end

---The files that may say the version, with the ones that the build backend reads first.
---@param manifest table
---@return string[] paths
---@return string? variable
local function candidates(manifest)
  local tool = manifest.tool
  local setuptools = get(tool, "setuptools", "dynamic", "version")
  local module, variable = (get(setuptools, "attr") or ""):match "^(.*)%.([%w_]+)$"
  local file = get(setuptools, "file")
  local found = {}
  found[1] = get(tool, "hatch", "version", "path") or get(tool, "pdm", "version", "path") or get(file, 1) or file

  local name = get(manifest, "project", "name") or get(tool, "poetry", "name") or ""
  module = (module or get(tool, "flit", "module", "name") or normalized(name)):gsub("%.", "/")
  for _, base in ipairs { get(tool, "setuptools", "package-dir", "") or "src", "" } do
    for _, ending in ipairs(VERSION_MODULES) do
      found[#found + 1] = base .. "/" .. module .. ending
    end
  end
  return found, variable
end

---Calls `visit` for each file of the package that says a version.
---@param files Tree
---@param package Package
---@param visit fun(path: string, written: string, pattern: string)
local function each_version_file(files, package, visit)
  local names, variable = candidates(files:decode(package.manifest))
  for _, name in ipairs(names) do
    local path = paths.join(package.folder, name)
    local pattern = version_pattern(path, variable)
    local found = files:has(path) and regex.find(pattern, files:read(path))
    if found then
      visit(path, found[3], pattern)
    end
  end
end

---@param manifest table
---@return boolean
local function is_set_elsewhere(manifest)
  for _, requirement in ipairs(get(manifest, "build-system", "requires") or {}) do
    -- setuptools-scm also serves only to list files.
    if regex.test(SET_ELSEWHERE, requirement) and not get(manifest, "tool", "setuptools", "dynamic", "version") then
      return true
    end
  end
  return get(manifest, "tool", "pdm", "version", "source") == "scm"
    or get(manifest, "tool", "hatch", "version", "source") == "vcs"
    or get(manifest, "tool", "setuptools_scm") ~= nil
end

---@param files Tree
---@return Package[]
function python.find(files)
  local workspace = get(files:decode "pyproject.toml", "tool", "uv", "workspace") or {}
  local function is_member(folder)
    return folder == ""
      or (paths.matches(folder, workspace.members or {}) and not paths.matches(folder, workspace.exclude or {}))
  end
  local found = {}
  for _, path in ipairs(files:manifests("pyproject.toml", is_member)) do
    local manifest = files:decode(path)
    local project, poetry = manifest.project, get(manifest, "tool", "poetry")
    local package = {
      name = get(project, "name") or get(poetry, "name"),
      folder = paths.folder(path),
      manifest = path,
      version = get(project, "version") or get(poetry, "version"),
      version_file = path,
      is_private = get(manifest, "tool", "uv", "package") == false or get(poetry, "package-mode") == false,
      is_member = is_member(paths.folder(path)),
    }
    if project and not package.version and not is_set_elsewhere(manifest) then
      each_version_file(files, package, function(file, written)
        package.version_file = package.version and package.version_file or file
        package.version = package.version or written
      end)
      package.problem = not package.version and path .. " has a dynamic version, and no file was found that sets it"
        or nil
    end
    found[#found + 1] = (project or poetry) and package or nil
  end
  return found
end

---@param specifiers string Such as `>=1.0,<2`.
---@param version string
---@return boolean
local function allows(specifiers, version)
  for operator, number in specifiers:gmatch "([<>=~!]+)%s*([%d.*]+)" do
    local _, dots = number:gsub("%.", "")
    local in_cargo = { ["=="] = "=", ["~="] = dots < 2 and "^" or "~" }
    local is_read, matches = pcall(semver.matches, versions.final(version), (in_cargo[operator] or operator) .. number)
    if is_read and not matches then
      return false
    end
  end
  return true
end

---Moves each requirement on a released member that pins the old version, or would refuse the new one.
---@param value any
---@param at string
---@param pins table<string, string> The old version of each released package.
---@param written string
---@param values table<string, string>
local function move_pins(value, at, pins, written, values)
  if type(value) == "table" then
    for key, inner in pairs(value) do
      move_pins(inner, at .. pointer(key), pins, written, values)
    end
  elseif type(value) == "string" then
    local name, between, specifiers, rest = value:match "^([%w._-]+)([^=;<>!~@]*)([=<>!~][^;)]*[%w*])(.*)$"
    local old = name and pins[normalized(name)]
    local operator, pinned = (specifiers or ""):match "^([=~]=%s*)([^,%s]+)$"
    if old and pinned and versions.read(pinned) == old then
      values[at] = name .. between .. operator .. written .. rest
    elseif old and allows(specifiers, old) and not allows(specifiers, assert(versions.read(written))) then
      values[at] = name .. between .. ">=" .. written .. rest
    end
  end
end

---@param files Tree
---@param path string
---@param is_released table<string, boolean> By folder.
---@param written string
local function set_lock(files, path, is_released, written)
  local values = {}
  for index, entry in ipairs(files:decode(path).package or {}) do
    local folder = get(entry, "source", "editable")
      or get(entry, "source", "virtual")
      or get(entry, "source", "directory")
    -- A dynamic version is not locked.
    if folder and entry.version and is_released[paths.join(paths.folder(path), folder)] then
      values[pointer("package", index, "version")] = written
    end
  end
  files:edit(path, values)
end

---@param files Tree
---@param all Package[]
---@param released Package[]
---@param version string
function python.set(files, all, released, version)
  local written = versions.for_python(version)
  if not written then
    error {
      message = ("%s cannot be set in %s: Python has no such pre-release"):format(version, released[1].version_file),
      hint = "use pre=alpha, pre=beta, pre=rc or pre=dev",
    }
  end

  local pins, is_released = {}, {}
  for _, package in ipairs(released) do
    pins[normalized(package.name or "")] = package.version
    is_released[package.folder] = true
    local manifest = files:decode(package.manifest)
    files:edit(package.manifest, {
      ["/project/version"] = get(manifest, "project", "version") and written,
      ["/tool/poetry/version"] = get(manifest, "tool", "poetry", "version") and written,
    })
    each_version_file(files, package, function(path, old, pattern)
      if (versions.read(old) or old:match "^%d+%.%d+%.%d+") == package.version then
        -- Only the first such line: a later one may be a minimum that happens to be the same.
        local first_only = "(?s)\\A(.*?)" .. pattern .. "(.*)"
        local parts = assert(regex.find(first_only, files:read(path)))
        files:write(path, parts[2] .. parts[3] .. written .. parts[5] .. parts[6])
      end
    end)
  end

  for _, package in ipairs(all) do
    local manifest, values = files:decode(package.is_member and package.manifest or ""), {}
    for _, keys in ipairs {
      { "project", "dependencies" },
      { "project", "optional-dependencies" },
      { "dependency-groups" },
    } do
      move_pins(get(manifest, table.unpack(keys)), pointer(table.unpack(keys)), pins, written, values)
    end
    files:edit(package.manifest, values)
  end
  for _, path in ipairs(files:manifests "uv.lock") do
    set_lock(files, path, is_released, written)
  end
end

return python
