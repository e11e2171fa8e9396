-- The steps that change the repository, and how each is taken back.
local git = require "git"
local repository = require "repository"

local changes = {}

---The command, followed by the paths of the release's files.
---@param release Plan
---@param ... string
---@return string[]
local function on_files(release, ...)
  local words = { ... }
  words[#words + 1] = "--"
  for path in pairs(release.files) do
    words[#words + 1] = git.literal(path)
  end
  return words
end

---@param ctx Ctx
---@param release Plan
---@param path string
---@return boolean
local function is_as_planned(ctx, release, path)
  local ok, content = pcall(ctx.files.read, release.root .. "/" .. path)
  return ok and content == release.files[path]
end

---Puts back the files that are as the release wrote them. Anyone else's change to them is kept.
---@param ctx Ctx
---@param release Plan
---@return string left What is still changed, as `git status` lists it.
local function put_back(ctx, release)
  local repo = git.at(ctx, release.root)
  for path in pairs(release.files) do
    if is_as_planned(ctx, release, path) then
      -- A new file has to be known to git before git can remove it.
      repo.run { "add", "--force", "--", git.literal(path) }
      repo.run { "restore", "--staged", "--worktree", "--source=HEAD", "--", git.literal(path) }
    end
  end
  return repo.read("status", "--porcelain", "--untracked-files=no")
end

---Writes the files, and does `work`. If either fails, the files are put back.
---@param ctx Ctx
---@param release Plan
---@param work fun()
local function with_edits(ctx, release, work)
  local ok, problem = pcall(function()
    for path, content in pairs(release.files) do
      ctx.files.write(release.root .. "/" .. path, content)
    end
    work()
  end)
  if not ok then
    local left = put_back(ctx, release)
    error {
      message = (problem --[[@as any]]).message or problem,
      hint = left == "" and "nothing was released, and the files are as they were"
        or "nothing was released; `git restore --staged --worktree FILE` takes these changes back:\n" .. left,
    }
  end
end

---@param ctx Ctx
---@param release Plan
function changes.edit(ctx, release)
  with_edits(ctx, release, function() end)
end

---Follows the checks. What they changed was neither planned nor checked, so it stops the release.
---@param ctx Ctx
---@param release Plan
function changes.restore(ctx, release)
  local left = put_back(ctx, release)
  if left ~= "" then
    error {
      message = "these files changed while the checks ran:\n" .. left,
      hint = "nothing was released; `git diff` shows the changes, and `git restore FILE` takes them back",
    }
  end
end

---@param ctx Ctx
---@param release Plan
---@return string commit
function changes.commit(ctx, release)
  local repo = git.at(ctx, release.root)
  with_edits(ctx, release, function()
    repo.run(on_files(release, "add", "--force"))
    local planned = repo.run({ "write-tree" }).stdout
    repo.run { "commit", "--message", release.message }
    if not ctx.dry_run and repo.read("rev-parse", "HEAD^{tree}") ~= text.trim(planned) then
      repo.run { "reset", "--soft", release.head }
      error("a git hook changed the commit, so it is not what was checked and approved", 0)
    end
  end)
  return repo.read("rev-parse", "HEAD")
end

---@param ctx Ctx
---@param release Plan
---@param commit string
function changes.undo_commit(ctx, release, commit)
  local repo = git.at(ctx, release.root)
  if repo.read("rev-parse", "HEAD") ~= commit then
    error(("HEAD has moved on, so the commit stays; `git revert %s` takes it back"):format(commit), 0)
  end
  repo.run { "reset", "--keep", release.head }
end

---@param ctx Ctx
---@param release Plan
function changes.tag(ctx, release)
  local repo = git.at(ctx, release.root)
  local has_commit = next(release.files) ~= nil and not ctx.dry_run
  -- After a crash, the run may go on much later.
  if repo.read("rev-parse", has_commit and "HEAD^" or "HEAD") ~= release.head then
    error { message = "HEAD is not the commit that was approved", hint = "start a new release" }
  end
  local message = release.tag .. "\n\n" .. release.notes .. "\n"
  repo.run({ "tag", "--annotate", "--cleanup=whitespace", "--file=-", release.tag }, { stdin = message })
end

---@param ctx Ctx
---@param release Plan
function changes.undo_tag(ctx, release)
  git.at(ctx, release.root).run { "tag", "--delete", release.tag }
end

---@param ctx Ctx
---@param release Plan
function changes.push(ctx, release)
  local repo, remote = git.at(ctx, release.root), assert(release.remote)
  local tag = "refs/tags/" .. release.tag
  local branch = tag .. "^{commit}:refs/heads/" .. release.branch
  local pushed = repo.run({ "push", "--atomic", "--no-follow-tags", remote.name, branch, tag }, { check = false })
  if pushed.code == 0 then
    return
  end
  -- The connection may have broken after the remote took the push.
  local refs = repository.remote_refs(repo, remote.name)
  if not refs or refs[tag] ~= repo.read("rev-parse", tag .. "^{commit}") then
    error {
      message = ("the push to %s failed:\n%s"):format(remote.name, text.trim(text.decode(pushed.stderr))),
      hint = refs and "the remote is as it was, and the tag and the commit are taken back here"
        or "the tag and the commit are taken back here; once the remote answers, `git pull` shows whether it took them",
    }
  end
end

return changes
