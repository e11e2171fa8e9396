-- What is released, the whole repository or one package, and where it stands now.
local git = require "git"
local lists = require "lists"
local packages = require "packages"
local paths = require "paths"
local tags = require "tags"
local versions = require "versions"

local filter = lists.filter
local subject = {}

---@class Subject
---@field member Package? The package that `package=` names.
---@field folder string
---@field pathspecs string[]? Only commits that touch these count.
---@field tags Tag[] Its own, reachable or not.
---@field last Tag?
---@field stable Tag? The last release that was no pre-release.
---@field main Package[] The packages whose version must be the last tag's.
---@field members Package[] The packages that may move with those.

local NAME_IT = "say which version to release with version=X.Y.Z, which also sets it there"
local WITHOUT_FILES = "version_files=false releases without setting it, and files= can then name the places"

---@param member Package
---@param all Package[]
---@return string[]
local function pathspecs_of(member, all)
  local pathspecs = { git.literal(member.folder) }
  for _, other in ipairs(all) do
    if other.is_member and other.folder ~= member.folder and paths.within(other.folder, member.folder) then
      pathspecs[#pathspecs + 1] = ":(exclude,literal)" .. other.folder
    end
  end
  return pathspecs
end

---Whether a lower version was released on top of this pre-release, as 0.28.1 after 1.0.0-beta.0.
---@param repo Git
---@param tag Tag
---@param stable Tag?
---@return boolean
local function is_abandoned(repo, tag, stable)
  return stable ~= nil
    and versions.compare(tag.version, stable.version) > 0
    and tag.commit ~= stable.commit
    and repo.try("merge-base", "--is-ancestor", tag.commit, stable.commit) ~= nil
end

---@param repo Git
---@param all Package[]
---@param all_tags Tag[]
---@param wanted string?
---@return Subject
function subject.find(repo, all, all_tags, wanted)
  local named = wanted and packages.named(all, wanted)
  local member = named and named[1]
  local names = member and tags.names_of(member, all) or tags.names_of_repository(all_tags, all, repo)
  local own = filter(all_tags, function(tag)
    return names[tag.name]
  end)
  local stable = tags.highest(own, function(tag)
    return tag.is_reachable and not versions.pre(tag.version)
  end)
  local last = tags.highest(own, function(tag)
    return tag.is_reachable and not is_abandoned(repo, tag, stable)
  end)
  if member and not stable then
    -- It may have been released with the whole repository so far.
    stable = tags.highest(all_tags, function(tag)
      local is_before = last and versions.compare(tag.version, last.version) < 0
      return tag.is_reachable and tag.name == "" and (is_before or tag.version == member.version)
    end)
  end
  local members = named or filter(all, function(package)
    return package.is_member
  end)
  return {
    member = member,
    folder = member and member.folder or "",
    pathspecs = member and pathspecs_of(member, all),
    tags = own,
    last = last,
    stable = stable,
    members = members,
    main = named and filter(named, function(package)
      return package.version
    end) or packages.main(members, last, stable),
  }
end

---The version to count up from.
---@param what Subject
---@param args table
---@return string
function subject.current_version(what, args)
  local current = what.last and what.last.version
  for _, package in ipairs(what.main) do
    local version = assert(package.version)
    local counts = not what.last or (args.version_files and versions.is_development(version))
    if not current or (counts and versions.compare(version, current) > 0) then
      current = version
    end
  end
  return current or "0.0.0"
end

---Tells of tags that the version does not follow.
---@param what Subject
---@param unread string? The newest tag, if it is no semantic version.
---@param is_version_given boolean
---@param warn fun(warning: string)
function subject.check_tags(what, unread, is_version_given, warn)
  if unread and not what.last and not what.member and not is_version_given then
    error {
      message = ("the last tag, %s, is not a semantic version, so the next one cannot be worked out"):format(unread),
      hint = "say which version to release with version=X.Y.Z",
    }
  elseif unread and not what.member then
    warn(("the tag %s is not a semantic version, so it does not count"):format(unread))
  end
  local highest = tags.highest(what.tags, function(tag)
    return not versions.pre(tag.version)
  end)
  if highest and not highest.is_reachable then
    warn(("%s is on a commit that this branch lacks, so it does not count"):format(highest.ref))
  end
end

---Refuses manifests that cannot be read, or that disagree with the last tag or with each other.
---@param what Subject
---@param is_version_given boolean
---@param warn fun(warning: string)
function subject.require_consistent(what, is_version_given, warn)
  for _, package in ipairs(what.members) do
    local is_needed = what.member or (package.folder == "" and not package.is_private)
    if package.problem and is_needed and not (package.version and is_version_given) then
      error { message = package.problem, hint = package.version and NAME_IT or WITHOUT_FILES }
    elseif package.problem and not package.is_private then
      warn(package.problem)
    end
  end

  local first = what.main[1]
  for _, package in ipairs(what.main) do
    local version = assert(package.version)
    local says = ("%s says %s"):format(package.version_file, version)
    local agrees = packages.agrees(version, what.last, what.stable)
    local differs = versions.compare(version, assert(first.version)) ~= 0 and not (what.last and agrees)
    if differs and package.folder ~= first.folder then
      error {
        message = ("the packages have versions of their own: %s, and %s says %s"):format(
          says,
          first.version_file,
          first.version
        ),
        hint = "release one at a time, as in package=" .. (package.name or package.folder),
      }
    elseif differs or not agrees then
      local other = what.last and "the last tag is " .. what.last.ref or first.version_file .. " says " .. first.version
      if not is_version_given then
        error {
          message = says .. ", but " .. other,
          hint = NAME_IT .. "; " .. WITHOUT_FILES,
        }
      end
      warn(says .. ", but " .. other)
    end
  end
end

---Whether a member was released by itself at its present version.
---@param package Package
---@param all Package[]
---@param all_tags Tag[]
---@param what Subject
---@return boolean
local function is_independent(package, all, all_tags, what)
  local names = tags.names_of(package, all)
  return package.folder ~= ""
    and tags.highest(all_tags, function(tag)
        return names[tag.name] and tag.version == package.version and tag.commit ~= (what.last or tag).commit
      end)
      ~= nil
end

---The packages that get the new version: the main ones, and the members that have kept in step with them.
---@param what Subject
---@param all Package[]
---@param all_tags Tag[]
---@param warn fun(warning: string)
---@return Package[]
function subject.released(what, all, all_tags, warn)
  local moves = {}
  for _, package in ipairs(what.members) do
    for _, main in ipairs(package.version and what.main or {}) do
      local is_in_step = versions.compare(assert(package.version), assert(main.version)) == 0
      if package == main or (is_in_step and not is_independent(package, all, all_tags, what)) then
        moves[package.version_file] = true
      end
    end
  end

  local staying, sharing = {}, {}
  local released = filter(all, function(package)
    local is_released = moves[package.version_file or ""] or (package.kind == "go" and package.folder == what.folder)
    if is_released and what.member and package.folder ~= what.folder then
      sharing[#sharing + 1] = package.name
    elseif not is_released and not what.member and package.is_member and package.version and not package.is_private then
      staying[#staying + 1] = ("%s %s"):format(package.name or package.manifest, package.version)
    end
    return is_released
  end)

  if #sharing > 0 then
    local shares = ("%s shares its version with %s"):format(what.member.name, table.concat(sharing, ", "))
    if not what.last then
      error { message = shares, hint = "release them together, without package=, or give it a version of its own" }
    end
    warn(shares .. ", so that changes too, with no tag")
  end
  if #staying > 0 then
    warn("these keep versions of their own; package= releases one: " .. text.cut(table.concat(staying, ", "), 1000))
  end
  return released
end

return subject
