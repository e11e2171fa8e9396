-- Works out what a release would be. It changes nothing.
local changelog = require "changelog"
local choose = require "choose"
local git = require "git"
local github = require "github"
local history = require "history"
local mentions = require "mentions"
local notes = require "notes"
local packages = require "packages"
local paths = require "paths"
local repository = require "repository"
local subject = require "subject"
local tags = require "tags"
local tree = require "tree"
local versions = require "versions"

local plan = {}

---@class Plan
---@field root string
---@field branch string
---@field head string
---@field last string? The last release's tag.
---@field current string The version before.
---@field tag string
---@field is_pre boolean
---@field why string
---@field notes string
---@field files table<string, string> The new content of each file that changes.
---@field message string The commit's.
---@field checks string[]
---@field approver string?
---@field remote { name: string, url: string }? Where it is pushed.
---@field github GitHubRelease?
---@field warnings string[]

---The changes that the notes list. A final version's notes take in those of its pre-releases.
---@param repo Git
---@param what Subject
---@param since_stable History
---@param version string
---@return Change[]
local function changes_to_list(repo, what, since_stable, version)
  local last = what.last or what.stable
  local is_after_pre = what.last ~= nil and what.last ~= what.stable
  local listed = is_after_pre and versions.pre(version) and history.read(repo, last, what.pathspecs) or since_stable
  if #listed.changes == 0 and not (is_after_pre and not versions.pre(version)) then
    local commits = what.folder ~= "" and "commit to " .. what.folder .. "/" or "commit"
    local since = last and " since " .. last.ref or ""
    error {
      message = listed.commits == 0 and ("there is nothing to release: no %s%s"):format(commits, since)
        or ("there is nothing to release: each %s%s is a merge, or was reverted"):format(commits, since),
      hint = "commit a change first, or `git pull` those that others made",
    }
  end
  return listed.changes
end

---@param files Tree
---@param what Subject
---@param all Package[]
---@param all_tags Tag[]
---@param version string
---@param warn fun(warning: string)
local function set_manifests(files, what, all, all_tags, version, warn)
  local released = subject.released(what, all, all_tags, warn)
  for _, package in ipairs(released) do
    local old = package.version or "0.0.0"
    local compared = versions.is_development(old) and versions.final(version) or version
    if versions.compare(compared, old) < 0 then
      error {
        message = ("%s says %s, and a version never goes down to %s"):format(package.version_file, old, version),
        hint = "choose a higher version, or correct that file and commit it",
      }
    end
  end
  packages.set(files, all, released, version, warn)
end

---Adds the notes to the changelog, if there is one, and gives them.
---@param files Tree
---@param folder string
---@param is_wanted boolean?
---@param changes Change[]
---@param release NewRelease
---@param warn fun(warning: string)
---@return string
local function write_notes(files, folder, is_wanted, changes, release, warn)
  local path = is_wanted ~= false and changelog.find(files, folder) or nil
  if path or is_wanted then
    path = path or paths.join(folder, "CHANGELOG.md")
    if not files:has(path) and (files.is_link[path] or pcall(files.read, files, path)) then
      error { message = path .. " exists, and is not a committed file", hint = "commit it, or give changelog=false" }
    end
    local content = files:has(path) and files:read(path) or "# Changelog\n"
    local edited, written = changelog.add(content, changes, release, regex.test("(?i)\\.(md|markdown)$", path))
    if edited and written then
      files:write(path, edited)
      return written
    end
    warn(path .. " has no version heading to follow, so the notes are not added to it")
  end
  return notes.write(changes, {}, notes.PLAIN)
end

---@param files Tree
---@param tag string
---@return string
local function commit_message(files, tag)
  local has_commitlint = files:decode("package.json").commitlint ~= nil
  for _, path in ipairs(files.paths) do
    has_commitlint = has_commitlint or path:find "^%.?commitlint" ~= nil
  end
  return (has_commitlint and "chore: release " or "Release ") .. tag
end

---@param ctx Ctx
---@return string[]
local function checks(ctx)
  local commands = json.array()
  for _, command in ipairs(text.split(ctx.env.RELEASE_CHECKS or "", ";")) do
    commands[#commands + 1] = text.trim(command) ~= "" and text.trim(command) or nil
  end
  return commands
end

---@param ctx Ctx
---@param args table
---@return Plan
function plan.make(ctx, args)
  local warnings = json.array()
  local function warn(warning)
    warnings[#warnings + 1] = warning
  end
  local requested = choose.requested(args)
  if args.github and not args.push then
    error { message = "github=true needs the tag on GitHub, and nothing is pushed by default", hint = "add push=true" }
  end

  local repo = repository.open(ctx)
  local branch, head = repository.require_ready(repo)
  local remote = repository.remote(repo, args.remote, args.push, warn)
  repository.require_up_to_date(repo, branch, remote)
  local upstream = repo.try("config", "--get", "branch." .. branch .. ".merge") or ""
  if args.push and upstream:find "^refs/heads/" and upstream ~= "refs/heads/" .. branch then
    warn(("%s tracks %s, and is pushed under its own name"):format(branch, upstream:sub(#"refs/heads/" + 1)))
  end
  local all_tags, unread = tags.list(repo)
  if remote then
    tags.require_fetched(repo, remote, all_tags)
  end

  local files = tree.open(ctx, repo)
  local all = packages.find(files)
  local what = subject.find(repo, all, all_tags, args.package)
  subject.check_tags(what, unread, requested ~= nil, warn)
  if args.version_files then
    subject.require_consistent(what, requested ~= nil, warn)
  end

  local current = subject.current_version(what, args)
  if not what.last and #what.main == 0 and not requested then
    warn "no tag and no manifest at the root says a version, so it counts up from 0.0.0; version= sets another"
  end
  local since_stable = history.read(repo, what.stable, what.pathspecs)
  if since_stable.is_cut then
    warn "only the newest 10,000 commits were read"
  end
  local basis = { current = current, last = what.last, stable = what.stable, history = since_stable }
  local version, why = choose.version(args, basis, warn)
  local changes = changes_to_list(repo, what, since_stable, version)
  local tag = tags.format(version, what.tags, what.last, what.member, all_tags)
  tags.require_free(tag, version, what.tags, remote)

  if args.version_files then
    set_manifests(files, what, all, all_tags, version, warn)
  end
  local olds = { current, what.last and what.last.version, what.last and what.stable and what.stable.version }
  mentions.set(files, args.files or {}, olds, version)
  local last = what.last and what.last.ref
  local entry = { version = version, tag = tag, last = last, now = ctx.now() }
  local written = write_notes(files, what.folder, args.changelog, changes, entry, warn)
  if args.version_files and current ~= "0.0.0" and current ~= version then
    mentions.warn_of_others(files, what.folder, current, warn)
  end

  local is_latest = not versions.pre(version)
    and not tags.highest(what.tags, function(other)
      return not versions.pre(other.version) and versions.compare(other.version, version) > 0
    end)
  if not ctx.dry_run then
    repository.require_identity(repo)
  end
  return {
    root = repo.root,
    branch = branch,
    head = head,
    last = last,
    current = current,
    tag = tag,
    is_pre = versions.pre(version) ~= nil,
    why = why,
    notes = written,
    files = files.changed,
    message = commit_message(files, tag),
    checks = checks(ctx),
    approver = (ctx.env.RELEASE_APPROVER or "") ~= "" and ctx.env.RELEASE_APPROVER or args.approver,
    remote = args.push and remote and { name = remote.name, url = remote.url } or nil,
    github = args.github and github.plan(ctx, assert(remote), tag, is_latest) or nil,
    warnings = warnings,
  }
end

---What the approver is shown.
---@param release Plan
---@return table<string, string>
function plan.summary(release)
  local files = {}
  for path in pairs(release.files) do
    files[#files + 1] = path
  end
  local remote = release.remote
  return {
    version = release.tag,
    after = release.last or release.current .. ", with no tag",
    why = release.why,
    repository = release.root,
    files = #files > 0 and table.concat(files, "\n") or "none",
    notes = release.notes,
    checks = #release.checks > 0 and table.concat(release.checks, "\n") or nil,
    pushes_to = remote and ("%s (%s), branch %s"):format(remote.name, remote.url, release.branch)
      or "nowhere, without push=true",
    github = release.github and release.github.repository .. (release.is_pre and ", as a pre-release" or ""),
    warnings = #release.warnings > 0 and table.concat(release.warnings, "\n") or nil,
  }
end

---@param ctx Ctx
---@param release Plan
function plan.require_unchanged(ctx, release)
  local repo = git.at(ctx, release.root)
  local change
  if repo.try("rev-parse", "--verify", "--quiet", "refs/tags/" .. release.tag) then
    change = "the tag exists now"
  elseif repo.try("symbolic-ref", "--quiet", "HEAD") ~= "refs/heads/" .. release.branch then
    change = "it is no longer on the branch " .. release.branch
  elseif repo.read("rev-parse", "HEAD") ~= release.head then
    change = "HEAD is another commit"
  elseif repo.read("status", "--porcelain", "--untracked-files=no") ~= "" then
    change = "the working tree is not clean"
  end
  if change then
    error {
      message = ("the repository has changed since %s was planned: %s"):format(release.tag, change),
      hint = "nothing was released; start a new release",
    }
  end
  -- The approval may be given in another shell than the release was started in.
  if not ctx.dry_run then
    repository.require_identity(repo)
  end
  if release.github then
    github.headers(ctx)
  end
end

return plan
