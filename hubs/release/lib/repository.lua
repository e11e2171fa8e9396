-- Whether the repository and its remote are in a state from which a release can be made.
local git = require "git"

local repository = {}

---@class Remote
---@field name string
---@field url string Without a user or a password.
---@field refs table<string, string> The commit of each of its branches and tags.

---The repository that the flow was started in.
---@param ctx Ctx
---@return Git
function repository.open(ctx)
  local folder = ctx.caller.cwd or error "a release is started at the shell, inside its repository"
  local root = git.at(ctx, folder).try("rev-parse", "--show-toplevel")
  if not root then
    error { message = folder .. " is not in a git work tree", hint = "start the release inside the repository" }
  end
  return git.at(ctx, root)
end

---@param repo Git
---@return string branch
local function current_branch(repo)
  local ref = repo.try("symbolic-ref", "--quiet", "HEAD")
  if not ref then
    error {
      message = "HEAD is detached, so the release would be on no branch",
      hint = "run `git switch BRANCH`, or `git switch --create BRANCH` for a new one",
    }
  end
  return (ref:gsub("^refs/heads/", ""))
end

---@param repo Git
---@return string branch
---@return string head
function repository.require_ready(repo)
  if repo.read("rev-parse", "--is-shallow-repository") == "true" then
    error {
      message = "this is a shallow clone, so earlier tags and commits are missing",
      hint = "run `git fetch --unshallow --tags`; in GitHub Actions, give the checkout `fetch-depth: 0`",
    }
  end
  local head = repo.try("rev-parse", "--verify", "--quiet", "HEAD")
  if not head then
    error { message = "there is nothing to release: the repository has no commit", hint = "commit your work first" }
  end
  local changes = repo.read("status", "--porcelain")
  if changes ~= "" then
    error {
      message = "the working tree is not clean:\n" .. text.cut(changes, 2000),
      hint = "commit or stash these first; if an interrupted release left them, `hubrun runs cancel ID` takes them back",
    }
  end
  return current_branch(repo), head
end

---@param repo Git
function repository.require_identity(repo)
  if not repo.try("var", "GIT_COMMITTER_IDENT") then
    error {
      message = "git does not know your name and address, which a commit and a tag need",
      hint = "run `git config user.name NAME` and `git config user.email ADDRESS`",
    }
  end
end

---Asks the remote itself, since what was last fetched may be old.
---@param repo Git
---@param name string
---@return table<string, string>? refs
---@return string? problem
function repository.remote_refs(repo, name)
  local options = { read_only = true, check = false, timeout = "30s" }
  local answered, result = pcall(repo.run, { "ls-remote", "--heads", "--tags", name }, options)
  if not answered or result.code ~= 0 then
    return nil, answered and text.lines(text.decode(result.stderr))[1] or tostring(result)
  end
  local refs = {}
  -- An annotated tag comes twice, and the second line has its commit.
  for commit, ref in result.stdout:gmatch "(%x+)\t([^\n^]+)" do
    refs[ref] = commit
  end
  return refs
end

---The remote as it is now. Only a release that pushes needs one.
---@param repo Git
---@param name string
---@param is_needed boolean
---@param warn fun(warning: string)
---@return Remote?
function repository.remote(repo, name, is_needed, warn)
  local address = repo.try("config", "--get", "remote." .. name .. ".url")
  if not address and not is_needed then
    return nil
  end
  local refs, problem = repository.remote_refs(repo, name)
  if not refs and is_needed then
    error {
      message = ("the remote %s cannot be reached: %s"):format(name, problem),
      hint = "see `git remote -v`, and name another with remote=NAME",
    }
  elseif not refs then
    warn(("%s cannot be reached, so it may have newer commits or tags: %s"):format(name, problem))
  end
  return { name = name, url = (address or name):gsub("://[^/]*@", "://"), refs = refs or {} }
end

---@param repo Git
---@param commit string
---@return boolean
function repository.contains(repo, commit)
  return repo.try("merge-base", "--is-ancestor", commit, "HEAD") ~= nil
end

---@param repo Git
---@param branch string
---@param remote Remote?
function repository.require_up_to_date(repo, branch, remote)
  local tip = remote and remote.refs["refs/heads/" .. branch]
  local name = remote and remote.name .. "/" .. branch
  if not tip then
    name = repo.try("rev-parse", "--abbrev-ref", "@{upstream}")
    tip = name and "@{upstream}"
  end
  if tip and not repository.contains(repo, tip) then
    error {
      message = ("%s is behind %s, so the release would lack commits"):format(branch, name),
      hint = "run `git pull`, then start the release again",
    }
  end
end

return repository
