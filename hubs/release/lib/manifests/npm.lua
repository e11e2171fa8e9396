-- npm packages, and the workspaces of npm, pnpm, Yarn and Lerna.
local paths = require "paths"
local tree = require "tree"

local get, pointer = tree.get, tree.pointer
local npm = {}

local DEPENDENCY_TABLES = { "dependencies", "devDependencies", "optionalDependencies", "peerDependencies" }

---The folder of the workspace that a package is in, or else its own.
---@param files Tree
---@param folder string
---@return string
local function workspace_of(files, folder)
  local root = folder
  while root ~= "" do
    root = paths.folder(root)
    local function field(file, name)
      local ok, value = pcall(files.decode, files, paths.join(root, file))
      return ok and value[name] or nil
    end
    local workspaces = field("package.json", "workspaces")
    local globs = field("pnpm-workspace.yaml", "packages") or get(workspaces, "packages") or workspaces
    if paths.matches(assert(paths.within(folder, root)), globs or field("lerna.json", "packages") or {}) then
      return root
    end
  end
  return folder
end

---@param files Tree
---@return Package[]
function npm.find(files)
  local function is_member(folder)
    return workspace_of(files, folder) == "" and not folder:find "node_modules"
  end
  local found = {}
  for _, path in ipairs(files:manifests("package.json", is_member)) do
    local manifest = files:decode(path)
    found[#found + 1] = {
      name = type(manifest.name) == "string" and manifest.name or nil,
      folder = paths.folder(path),
      manifest = path,
      version = manifest.version,
      version_file = path,
      is_private = manifest.private == true or manifest.private == "true",
      is_member = is_member(paths.folder(path)),
    }
  end
  return found
end

---@param version string
---@param range string As npm writes it.
---@return boolean
local function satisfies(version, range)
  for _, choice in ipairs(text.split(range, "||")) do
    local comparisons = {}
    local joined = choice:gsub("(%S+) +%- +(%S+)", ">=%1 <=%2")
    for operator, number in joined:gmatch "([<>=^~]*)%s*v?([%dxX*]%S*)" do
      -- With no operator, npm means exactly that version and Cargo means `^`.
      comparisons[#comparisons + 1] = (operator == "" and "=" or operator) .. number
    end
    local is_range, matches = pcall(semver.matches, version, table.concat(comparisons, ", "))
    if is_range and matches then
      return true
    end
  end
  return false
end

---A range follows the release if it names the old version, or would refuse the new one.
---@param written string
---@param old string
---@param version string
---@param only_if_needed boolean
---@return string?
local function updated(written, old, version, only_if_needed)
  local protocol = written:match "^workspace:" or ""
  local range = written:sub(#protocol + 1)
  -- This leaves `*`, `workspace:^`, `file:` and a dependency on an older published version alone.
  if not range:find "^[%s<>=^~v]*%d" or not satisfies(old, range) then
    return nil
  end
  local operator, named = range:match "^([=^~>]*)v?(%d%S*)$"
  if not satisfies(version, range) or (named == old and not only_if_needed) then
    return protocol .. (named and (operator ~= "" or named == old) and operator or "^") .. version
  end
  return nil
end

---A lock file that repeats the ranges between members, and that only its own tool can rewrite.
---@param files Tree
---@param workspace string
---@return string?
local function foreign_lock(files, workspace)
  local pnpm, yarn = paths.join(workspace, "pnpm-lock.yaml"), paths.join(workspace, "yarn.lock")
  return files:has(pnpm) and pnpm
    or (files:has(yarn) and text.contains(files:read(yarn), "__metadata:") and yarn or nil)
end

---Sets a package's own values in its manifest, and in the lock files that repeat them.
---@param files Tree
---@param package Package
---@param values table<string, string> By JSON Pointer.
---@param locks table<string, table<string, string>> The edits of each lock file so far.
local function set_values(files, package, values, locks)
  files:edit(package.manifest, values)
  local folders = { package.folder }
  while folders[#folders] ~= "" do
    folders[#folders + 1] = paths.folder(folders[#folders])
  end
  for _, folder in ipairs(folders) do
    for _, name in ipairs { "package-lock.json", "npm-shrinkwrap.json" } do
      local path, entry = paths.join(folder, name), assert(paths.within(package.folder, folder))
      local lock = files:decode(path)
      local edits = locks[path] or {}
      for at, value in pairs(values) do
        local field, dependency = at:match "^/([^/]+)/?(.*)$"
        dependency = dependency ~= "" and dependency:gsub("~1", "/") or nil
        if get(lock, "packages", entry, field, dependency) then
          edits[pointer("packages", entry) .. at] = value
        end
        if entry == "" and field == "version" and lock.version then
          edits[at] = value
        elseif entry ~= "" and dependency and get(lock, "dependencies", package.name or "", "requires", dependency) then
          edits[pointer("dependencies", package.name, "requires", dependency)] = value
        end
      end
      locks[path] = edits
    end
  end
end

---@param files Tree
---@param all Package[]
---@param released Package[]
---@param version string
function npm.set(files, all, released, version)
  local locks = {}
  local by_workspace = {}
  for _, package in ipairs(released) do
    local workspace = workspace_of(files, package.folder)
    by_workspace[workspace] = by_workspace[workspace] or {}
    by_workspace[workspace][package.name or ""] = package
    set_values(files, package, { ["/version"] = version }, locks)
    local lerna = paths.join(workspace, "lerna.json")
    files:edit(lerna, { ["/version"] = files:decode(lerna).version == package.version and version or nil })
  end

  for _, package in ipairs(all) do
    local workspace, values = workspace_of(files, package.folder), {}
    local lock = by_workspace[workspace] and foreign_lock(files, workspace)
    for name, dependency in pairs(by_workspace[workspace] or {}) do
      for _, kind in ipairs(DEPENDENCY_TABLES) do
        local range = get(files:decode(package.manifest), kind, name)
        local is_peer = kind == "peerDependencies"
        local new = type(range) == "string" and updated(range, dependency.version, version, is_peer or lock ~= nil)
        if new and lock and not is_peer then
          error {
            message = ('%s needs %s "%s", and %s would have to change with it'):format(
              package.manifest,
              name,
              range,
              lock
            ),
            hint = 'write that range as "workspace:^", which never has to change, then install and commit',
          }
        end
        values[pointer(kind, name)] = new or nil
      end
    end
    if next(values) then
      set_values(files, package, values, locks)
    end
  end

  for path, edits in pairs(locks) do
    files:edit(path, edits)
  end
end

return npm
