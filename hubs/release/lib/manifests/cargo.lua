-- Cargo packages and workspaces.
local paths = require "paths"
local tree = require "tree"

local get, pointer = tree.get, tree.pointer
local cargo = {}

local DEPENDENCY_TABLES =
  { "dependencies", "dev-dependencies", "build-dependencies", "dev_dependencies", "build_dependencies" }

---Calls `visit` for each dependency that is written as a table or as a requirement.
---@param manifest table
---@param visit fun(name: string, dependency: table|string, at: string)
local function each_dependency(manifest, visit)
  local owners = { [""] = manifest, ["/workspace"] = manifest.workspace }
  for platform, target in pairs(manifest.target or {}) do
    owners[pointer("target", platform)] = target
  end
  for registry, patches in pairs(manifest.patch or {}) do
    for name, patch in pairs(patches) do
      visit(name, patch, pointer("patch", registry, name))
    end
  end
  for at, owner in pairs(owners) do
    for _, kind in ipairs(DEPENDENCY_TABLES) do
      for name, dependency in pairs(get(owner, kind) or {}) do
        visit(get(dependency, "package") or name, dependency, at .. pointer(kind, name))
      end
    end
  end
end

---@param files Tree
---@param folder string
---@return string manifest
local function workspace_of(files, folder)
  local named = get(files:decode(paths.join(folder, "Cargo.toml")), "package", "workspace")
  folder = paths.join(folder, named or "")
  while folder ~= "" and not files:decode(folder .. "/Cargo.toml").workspace do
    folder = paths.folder(folder)
  end
  return paths.join(folder, "Cargo.toml")
end

---@param files Tree
---@return Package[]
function cargo.find(files)
  local workspace = files:decode("Cargo.toml").workspace or {}
  local function is_listed(folder)
    return folder == ""
      or (paths.matches(folder, workspace.members or {}) and not paths.matches(folder, workspace.exclude or {}))
  end
  local manifests = files:manifests("Cargo.toml", is_listed)

  -- What a member depends on by path is a member too.
  local is_member = {}
  local function add_member(folder)
    if not is_member[folder] and not paths.matches(folder, workspace.exclude or {}) then
      is_member[folder] = true
      each_dependency(files:decode(paths.join(folder, "Cargo.toml")), function(_, dependency)
        if get(dependency, "path") then
          add_member(paths.join(folder, dependency.path))
        end
      end)
    end
  end
  for _, path in ipairs(manifests) do
    if is_listed(paths.folder(path)) then
      add_member(paths.folder(path))
    end
  end

  local found = {}
  for _, path in ipairs(manifests) do
    local manifest, folder = files:decode(path), paths.folder(path)
    -- A manifest that is only a workspace stands for the version that its members inherit.
    local own = manifest.package or get(manifest, "workspace", "package")
    if type(own) == "table" then
      local package = {
        name = own.name,
        folder = folder,
        manifest = path,
        version = own.version,
        version_file = path,
        is_private = not manifest.package or own.publish == false,
        is_member = is_member[folder] or false,
      }
      if get(own.version, "workspace") then
        package.version_file = workspace_of(files, folder)
        package.version = get(files:decode(package.version_file), "workspace", "package", "version")
        package.problem = not package.version and path .. " inherits a version that its workspace does not set" or nil
      end
      found[#found + 1] = package
    end
  end
  return found
end

---A requirement follows the release if it names the old version, or would refuse the new one.
---@param requirement string
---@param old string
---@param version string
---@return string?
local function updated(requirement, old, version)
  local operator, named = requirement:match "^(%s*[=^~>]*%s*)(%d[^,*%s]*)%s*$"
  if named == old or not semver.matches(version, requirement) then
    return (operator or "") .. version:gsub("%+.*", "")
  end
  return nil
end

---@param files Tree
---@param path string
---@param released table<string, Package> By folder.
---@param version string
local function set_requirements(files, path, released, version)
  local values = {}
  local patches = get(files:decode "Cargo.toml", "patch", "crates-io")
  each_dependency(files:decode(path), function(name, dependency, at)
    local requirement = type(dependency) == "string" and dependency or get(dependency, "version")
    local own_path, patch_path = get(dependency, "path"), get(patches, name, "path")
    local folder = own_path and paths.join(paths.folder(path), own_path) or patch_path and paths.join("", patch_path)
    local old = get(released[folder or false], "version")
    -- A patch applies only to requirements that it meets.
    if old and requirement and (own_path or semver.matches(old, requirement)) then
      values[type(dependency) == "string" and at or at .. "/version"] = updated(requirement, old, version)
    end
  end)
  files:edit(path, values)
end

---The entries with no `source` are the repository's own crates.
---@param files Tree
---@param path string
---@param all Package[]
---@param released table<string, Package> By folder.
---@param version string
local function set_lock(files, path, all, released, version)
  -- A crate in the lock's own folder is known by its name. One that it reaches elsewhere must have the version too.
  local moves, is_elsewhere = {}, {}
  for _, package in ipairs(all) do
    local is_released = released[package.folder] ~= nil
    if package.name and paths.within(package.folder, paths.folder(path)) then
      moves[package.name] = moves[package.name] or is_released
    elseif is_released and files:decode(package.manifest).package then
      is_elsewhere[(package.name or "") .. " " .. package.version] = true
    end
  end

  local values, renamed = {}, {}
  local entries = files:decode(path).package or {}
  for index, entry in ipairs(entries) do
    local matches = is_elsewhere[entry.name .. " " .. entry.version] or is_elsewhere[" " .. entry.version]
    if not entry.source and (moves[entry.name] or (moves[entry.name] == nil and matches)) then
      values[pointer("package", index, "version")] = version
      renamed[entry.name .. " " .. entry.version] = entry.name .. " " .. version
    end
  end
  -- Where two crates have one name, their dependents name the version too.
  for index, entry in ipairs(entries) do
    for position, dependency in ipairs(entry.dependencies or {}) do
      if renamed[dependency] then
        values[pointer("package", index, "dependencies", position)] = renamed[dependency]
      end
    end
  end
  files:edit(path, values)
end

---@param files Tree
---@param package Package
---@param version string
local function set_documentation_root(files, package, version)
  local path = paths.join(package.folder, "src/lib.rs")
  if files:has(path) then
    local pattern = '(html_root_url\\s*=\\s*"https://docs\\.rs/[^/"]+/)' .. regex.escape(package.version) .. '([/"])'
    files:write(path, regex.replace(pattern, files:read(path), "${1}" .. version .. "${2}"))
  end
end

---@param files Tree
---@param all Package[]
---@param packages Package[]
---@param version string
function cargo.set(files, all, packages, version)
  local released = {}
  for _, package in ipairs(packages) do
    released[package.folder] = package
    local manifest = files:decode(assert(package.version_file))
    local is_own = package.version_file == package.manifest and type(get(manifest, "package", "version")) == "string"
    files:edit(package.version_file, { [is_own and "/package/version" or "/workspace/package/version"] = version })
    set_documentation_root(files, package, version)
  end
  for _, path in ipairs(files:manifests "Cargo.toml") do
    set_requirements(files, path, released, version)
  end
  for _, path in ipairs(files:manifests "Cargo.lock") do
    set_lock(files, path, all, released, version)
  end
end

return cargo
