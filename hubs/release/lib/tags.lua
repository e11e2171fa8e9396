-- The repository's release tags: `v1.2.3`, `1.2.3`, `name-v1.2.3`, `name@1.2.3` and the like.
local paths = require "paths"
local repository = require "repository"
local versions = require "versions"

local tags = {}

---@class Tag
---@field ref string The whole tag.
---@field name string The package's name in it. It is empty in `v1.2.3`.
---@field style string What stands between the name and the version, such as `-v`.
---@field version string
---@field commit string
---@field is_reachable boolean Whether HEAD contains it.

---@param ref string
---@return Tag?
function tags.parse(ref)
  local style, written = ref:match "^([vV]?)(%d.*)$"
  local version = written and versions.read(written)
  if version then
    return { ref = ref, name = "", style = style, version = version, commit = "", is_reachable = false }
  end
  for position in ref:gmatch "()[-@/_][vV]?%d" do
    local name = ref:sub(1, position - 1)
    style, written = ref:sub(#name + 1):match "^(.[vV]?)(%d+%.%d+%.%d.*)$"
    version = written and versions.read(written)
    if version then
      return { ref = ref, name = name, style = style, version = version, commit = "", is_reachable = false }
    end
  end
  return nil
end

---@param repo Git
---@return Tag[] all Newest first.
---@return string? unread The newest reachable tag, if it looks like a version and is not a semantic one.
function tags.list(repo)
  local reachable = {}
  for _, ref in ipairs(text.lines(repo.read("for-each-ref", "--merged=HEAD", "--format=%(refname)", "refs/tags"))) do
    reachable[ref] = true
  end
  local all, newest, numbered = {}, nil, nil
  local format = "--format=%(refname) %(objectname) %(*objectname)"
  local listing = repo.read("for-each-ref", "--sort=-creatordate", format, "refs/tags")
  for ref, object, commit in listing:gmatch "refs/tags/(%S+) (%x+) (%x*)" do
    local tag = tags.parse(ref)
    local is_reachable = reachable["refs/tags/" .. ref] or false
    if tag then
      tag.commit = commit ~= "" and commit or object
      tag.is_reachable = is_reachable
      all[#all + 1] = tag
    end
    newest = newest or (is_reachable and ref:find "%d%.%d" and ref or nil)
    numbered = numbered or (is_reachable and ref:match "^[vV]?%d+$" or nil)
  end
  -- Beside semantic versions, a tag such as `v5` only points at the newest of them.
  newest = newest or numbered
  return all, newest and not tags.parse(newest) and newest or nil
end

---@param list Tag[]
---@param is_wanted fun(tag: Tag): any
---@return Tag?
function tags.highest(list, is_wanted)
  local highest
  for _, tag in ipairs(list) do
    if is_wanted(tag) and (not highest or versions.compare(tag.version, highest.version) > 0) then
      highest = tag
    end
  end
  return highest
end

---The names under which a package may be tagged.
---@param package Package
---@param packages Package[]
---@return table<string, boolean>
function tags.names_of(package, packages)
  local names = { [paths.name(package.name or "")] = true, [paths.name(package.folder)] = true }
  for _, other in ipairs(packages) do
    names[other.name or ""] = nil
  end
  names[package.folder] = true
  names[package.name or package.folder] = true
  return names
end

---The names under which the whole repository is tagged.
---@param all Tag[]
---@param packages Package[]
---@param repo Git
---@return table<string, boolean>
function tags.names_of_repository(all, packages, repo)
  local names = { [""] = true }
  local is_member = {}
  for _, package in ipairs(packages) do
    for name in pairs(tags.names_of(package, packages)) do
      local set = package.folder == "" and names or is_member
      set[name] = true
    end
  end
  local folder = paths.name(repo.root)
  names[folder] = names[folder] or not is_member[folder] or nil

  local others = {}
  for _, tag in ipairs(all) do
    if tag.is_reachable and names[tag.name] then
      return names
    elseif tag.is_reachable and not others[tag.name] then
      others[tag.name] = true
      others[#others + 1] = tag.name
    end
  end
  if #others > 1 then
    error {
      message = "each package here has its own tags: " .. text.cut(table.concat(others, ", "), 500),
      hint = "say which one to release, as in package=" .. others[1],
    }
  end
  names[others[1] or ""] = true
  return names
end

---The tag for a version, written as the earlier ones are.
---@param version string
---@param own Tag[] The earlier tags of what is released.
---@param last Tag?
---@param member Package? The member that is released alone.
---@param all Tag[]
---@return string
function tags.format(version, own, last, member, all)
  local last_pre = tags.highest(own, function(tag)
    return versions.pre(tag.version)
  end)
  if last_pre and not text.ends_with(last_pre.ref, last_pre.version) then
    version = versions.for_python(version) or version
  end
  local model = last or own[1]
  if model then
    return model.name .. model.style .. version
  elseif not member or member.folder == "" then
    return "v" .. version
  elseif member.kind == "go" then
    return member.folder .. "/v" .. version
  end
  local style = member.kind == "npm" and "@" or "-v"
  for index = #all, 1, -1 do
    style = all[index].name ~= "" and all[index].style or style
  end
  return (member.name or member.folder) .. style .. version
end

---A clone made with `--no-tags` would otherwise begin again from an old version.
---@param repo Git
---@param remote Remote
---@param all Tag[]
function tags.require_fetched(repo, remote, all)
  local highest = {}
  for _, tag in ipairs(all) do
    if tag.is_reachable and versions.compare(tag.version, highest[tag.name] or "0.0.0") > 0 then
      highest[tag.name] = tag.version
    end
  end
  for ref, commit in pairs(remote.refs) do
    local tag = tags.parse(ref:match "^refs/tags/(.*)" or "")
    if
      tag
      and versions.compare(tag.version, highest[tag.name] or "0.0.0") > 0
      and repository.contains(repo, commit)
    then
      error {
        message = ("the tag %s exists on %s, and this clone lacks it"):format(tag.ref, remote.name),
        hint = ("run `git fetch --tags %s`, then start the release again"):format(remote.name),
      }
    end
  end
end

---@param ref string
---@param version string
---@param own Tag[]
---@param remote Remote?
function tags.require_free(ref, version, own, remote)
  local hint = "merge the commit that has it, or choose another version with version= or bump="
  for _, tag in ipairs(own) do
    if versions.compare(tag.version, version) == 0 then
      error { message = ("the tag %s exists already, on a commit that this branch lacks"):format(tag.ref), hint = hint }
    end
  end
  if remote and remote.refs["refs/tags/" .. ref] then
    error { message = ("the tag %s exists already on %s"):format(ref, remote.name), hint = hint }
  end
end

return tags
