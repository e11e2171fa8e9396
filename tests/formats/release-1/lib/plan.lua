-- Works out what a release would be. It changes nothing.
local edits = require "edits"
local git = require "git"
local notes = require "notes"
local versions = require "versions"

local plan = {}

local MOST_COMMITS_NOTED = 200
local CHANGELOG = "CHANGELOG.md"

---@class Plan
---@field root string
---@field head string
---@field last string?
---@field tag string
---@field notes string
---@field files table<string, string> The new content of each file that changes.
---@field checks string[]
---@field approver string?

---@param repository Repository
function plan.require_clean(repository)
  local changes = repository.read("status", "--porcelain")
  if changes ~= "" then
    error("the working tree is not clean; commit or stash these first:\n" .. changes)
  end
end

---The files that a release may change, as they are.
---@param ctx Ctx
---@param root string
---@return table<string, string>
local function editable_files(ctx, root)
  local files = {}
  for _, name in ipairs(text.lines(git.at(ctx, root).read("ls-tree", "--name-only", "HEAD"))) do
    if edits.VERSION_FILES[name] or name == CHANGELOG then
      files[name] = ctx.files.read(root .. "/" .. name)
    end
  end
  return files
end

---@param ctx Ctx
---@param before table<string, string>
---@param args table
---@param version string
---@param written string
---@return table<string, string>
local function changed_files(ctx, before, args, version, written)
  local after = {}
  for name, edit in pairs(args.version_files and edits.VERSION_FILES or {}) do
    local edited = before[name] and edit(before[name], version, before)
    after[name] = edited ~= before[name] and edited or nil
  end
  if args.changelog or (args.changelog == nil and before[CHANGELOG]) then
    after[CHANGELOG] = edits.changelog(before[CHANGELOG], version .. time.format(ctx.now(), " - %Y-%m-%d"), written)
  end
  return after
end

---@param ctx Ctx
---@param args table
---@return Plan
function plan.make(ctx, args)
  local folder = ctx.caller.cwd or error "a release is started at the shell, inside its repository"
  local root = git.at(ctx, folder).read("rev-parse", "--show-toplevel")
  local repository = git.at(ctx, root)
  plan.require_clean(repository)

  local last = versions.latest(text.lines(repository.read("tag", "--merged", "HEAD")))
  local files = editable_files(ctx, root)
  local tag, version = versions.next(last or versions.latest(edits.declared(files)), args.bump)
  if repository.read("tag", "--list", tag) ~= "" then
    error(tag .. " exists already, on a commit that this branch does not have")
  end
  local range = last and "refs/tags/" .. last .. "..HEAD" or "HEAD"
  local subjects = text.lines(repository.read("log", "--no-merges", "--format=%s", "-" .. MOST_COMMITS_NOTED, range))
  if #subjects == 0 then
    error("there is nothing to release: no commit since " .. (last or "the start"))
  end

  local checks = json.array()
  for _, check in ipairs(text.split(ctx.env.RELEASE_CHECKS or "", ";")) do
    checks[#checks + 1] = text.trim(check) ~= "" and text.trim(check) or nil
  end
  local written = notes.write(subjects)
  return {
    root = root,
    head = repository.read("rev-parse", "HEAD"),
    last = last,
    tag = tag,
    notes = written,
    files = changed_files(ctx, files, args, version, written),
    checks = checks,
    approver = (ctx.env.RELEASE_APPROVER or "") ~= "" and ctx.env.RELEASE_APPROVER or args.approver,
  }
end

return plan
