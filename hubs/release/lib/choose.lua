-- The version to release, and why.
local conventional = require "conventional"
local versions = require "versions"

local choose = {}

---@class Basis What the choice goes by.
---@field current string The higher of the last tag's version and the manifests'.
---@field last Tag?
---@field stable Tag? The last release that was no pre-release.
---@field history History Since `stable`.

---@param args table
---@return string?
function choose.requested(args)
  if args.pre and not (args.pre:find "^%a[%w-]*$" and not args.pre:find "%d$") then
    error { message = ("pre=%s is not a label"):format(args.pre), hint = "give a word with no number, as in pre=rc" }
  end
  if not args.version then
    return nil
  end
  local version = versions.read((args.version:gsub("^[vV]", "")))
  if not version or not args.version:find "%d%.%d+%.%d" then
    error {
      message = ("version=%s is not a semantic version"):format(args.version),
      hint = "give three numbers, as in version=1.4.0 or version=2.0.0-rc.1",
    }
  elseif args.bump ~= "auto" or (args.pre and versions.pre(version)) then
    error {
      message = ("version= and %s= both say which version to release"):format(args.bump ~= "auto" and "bump" or "pre"),
      hint = "give only one of them",
    }
  end
  return version
end

---@param basis Basis
---@param warn fun(warning: string)
---@return string version
---@return string why
local function from_commits(basis, warn)
  local bump, cause = conventional.bump(basis.history.changes, basis.stable and basis.stable.version or basis.current)
  local version = versions.bump(basis.current, bump)
  if versions.pre(basis.current) then
    local final = versions.final(basis.current)
    if cause and basis.stable and version ~= final then
      warn(('"%s" calls for more than %s; bump=%s gives %s'):format(cause.subject, final, bump, version))
    end
    return final, ("%s leads to %s"):format(basis.current, final)
  end

  local larger, listed = conventional.bump(basis.history.squashed, basis.current)
  if listed and versions.compare(versions.bump(basis.current, larger), version) > 0 then
    warn(('a squash commit lists "%s" below its subject; bump=%s counts that'):format(listed.subject, larger))
  end
  if not cause then
    return version, "patch, since no commit is marked as a feature or a breaking change"
  end
  local what = not cause.breaking and "a feature" or bump == "major" and "a breaking change"
  return version, ('%s, for %s: "%s"'):format(bump, what or "a breaking change below 1.0.0", cause.subject)
end

---@param args table
---@param basis Basis
---@param warn fun(warning: string)
---@return string version
---@return string why
function choose.version(args, basis, warn)
  local version, why = choose.requested(args), "you asked for this version"
  if not version and args.bump == "auto" then
    version, why = from_commits(basis, warn)
  elseif not version then
    version, why = versions.bump(basis.current, args.bump), "you asked for bump=" .. args.bump
  end
  if args.pre then
    version = versions.next_pre(versions.final(version), args.pre, basis.last and basis.last.version)
    why = why .. "; pre=" .. args.pre .. " makes it a pre-release"
  end

  if basis.last and versions.compare(version, basis.last.version) <= 0 then
    local is_same = versions.compare(version, basis.last.version) == 0
    error {
      message = is_same and ("the tag %s exists already"):format(basis.last.ref)
        or ("%s is lower than the last release, %s, and a version never goes down"):format(version, basis.last.ref),
      hint = "choose a higher version, or release from a branch that does not contain that tag",
    }
  end
  return version, why
end

return choose
