-- The packages in a repository, and which of them a release moves to its version.
local lists = require "lists"
local paths = require "paths"
local tags = require "tags"
local versions = require "versions"

local filter = lists.filter
local packages = {}

---@class Package
---@field kind string A key of `KINDS`.
---@field name string?
---@field folder string
---@field manifest string
---@field version string? There is none if it comes from the tags.
---@field version_file string? Packages that inherit a version have one file between them.
---@field problem string? Why its version cannot be found.
---@field is_private boolean
---@field is_member boolean It is at the root, or in the root's workspace.

---@class Kind A file of lib/manifests/. To support another kind of project, add one to `KINDS`.
---@field find fun(files: Tree): Package[]
---@field set fun(files: Tree, all: Package[], released: Package[], version: string, warn: fun(warning: string))

---@type table<string, Kind>
local KINDS = {
  cargo = require "manifests.cargo",
  go = require "manifests.go",
  npm = require "manifests.npm",
  python = require "manifests.python",
}

---@param files Tree
---@return Package[]
function packages.find(files)
  local all = {}
  for name, kind in pairs(KINDS) do
    for _, package in ipairs(kind.find(files)) do
      package.kind = name
      local written = package.version
      package.version = type(written) == "string" and versions.read(written) or nil
      if written ~= nil and not package.version then
        -- With version=, one such as 1.0.0.post1 can still be replaced.
        package.version = versions.read(tostring(written):match "^%d+%.%d+%.%d+" or "")
        package.problem = ("%s says %s, which is not a semantic version"):format(
          package.version_file,
          json.encode(written)
        )
      end
      all[#all + 1] = package
    end
  end
  -- A workspace's private root often has the name of its main member, which is the one that is meant.
  local is_taken = {}
  for _, package in ipairs(all) do
    if package.is_member and package.folder ~= "" then
      is_taken[paths.name(package.name or "")] = true
    end
  end
  for _, package in ipairs(all) do
    if package.folder == "" and package.is_private and is_taken[paths.name(package.name or "")] then
      package.name = nil
    end
  end
  return all
end

---The packages in the folder that `package=` names. There may be several, such as a crate and its Python binding.
---@param all Package[]
---@param wanted string
---@return Package[]
function packages.named(all, wanted)
  local function is_named(package)
    return package.name == wanted or package.folder == paths.join("", wanted)
  end
  local function is_known_as(package)
    return tags.names_of(package, all)[wanted]
  end
  local members = filter(all, function(package)
    return package.is_member
  end)
  for _, search in ipairs { { members, is_named }, { members, is_known_as }, { all, is_named }, { all, is_known_as } } do
    local found = filter(search[1], search[2])
    if #found > 0 and found[1].folder ~= found[#found].folder then
      error {
        message = ("%s and %s are both named %s"):format(found[1].manifest, found[#found].manifest, wanted),
        hint = "name the folder instead, as in package=" .. found[#found].folder,
      }
    elseif #found > 0 then
      return found
    end
  end
  local names = {}
  for _, package in ipairs(#members > 0 and members or all) do
    names[#names + 1] = package.name
  end
  error {
    message = "there is no package " .. wanted,
    hint = #names > 0 and "the packages are " .. text.cut(table.concat(names, ", "), 1000) or "leave package= out",
  }
end

---Whether a manifest's version fits the last release.
---@param version string
---@param last Tag?
---@param stable Tag?
---@return boolean
function packages.agrees(version, last, stable)
  if not last then
    return true
  end
  local order = versions.compare(version, last.version)
  -- Some projects tag a pre-release and leave their manifests alone.
  local is_stable = stable ~= nil and versions.compare(version, stable.version) == 0
  return order == 0 or is_stable or (order > 0 and versions.is_development(version))
end

---The packages whose version is the repository's: those at the root, or else its workspace's.
---@param members Package[]
---@param last Tag?
---@param stable Tag?
---@return Package[]
function packages.main(members, last, stable)
  local versioned = filter(members, function(package)
    -- 0.0.0 stands in for a version that is set when the package is built.
    return package.version and not (last and versions.final(package.version) == "0.0.0")
  end)
  local choices = {
    function(package)
      return package.folder == "" and not package.is_private
    end,
    function(package)
      return last and packages.agrees(package.version, last, stable)
    end,
    function(package)
      return not package.is_private
    end,
    function(package)
      return package.folder == ""
    end,
  }
  for _, choice in ipairs(choices) do
    local found = filter(versioned, choice)
    if #found > 0 then
      return found
    end
  end
  return {}
end

---Sets the version in the released packages, in what depends on them, and in lock files.
---@param files Tree
---@param all Package[]
---@param released Package[]
---@param version string
---@param warn fun(warning: string)
function packages.set(files, all, released, version, warn)
  for name, kind in pairs(KINDS) do
    local function is_of_kind(package)
      return package.kind == name
    end
    local own = filter(released, is_of_kind)
    if #own > 0 then
      kind.set(files, filter(all, is_of_kind), own, version, warn)
    end
  end
end

return packages
