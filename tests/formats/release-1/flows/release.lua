local git = require "git"
local plan = require "plan"

---@param release Plan
---@return string[]
local function names_of_files(release)
  local names = json.array()
  for name in pairs(release.files) do
    names[#names + 1] = name
  end
  return names
end

---Commits the new version files and changelog. If that fails, as a hook may make it, the tree is put back.
---@param ctx Ctx
---@param release Plan
---@return string commit
local function commit(ctx, release)
  local repository, names = git.at(ctx, release.root), names_of_files(release)
  for name, content in pairs(release.files) do
    ctx.files.write(release.root .. "/" .. name, content)
  end
  repository.change("add", "--", table.unpack(names))
  local committed, problem = pcall(repository.change, "commit", "--message", "Release " .. release.tag)
  if not committed then
    repository.change("restore", "--staged", "--worktree", "--source=HEAD", "--", table.unpack(names))
    error(problem)
  end
  return repository.read("rev-parse", "HEAD")
end

flow "release" {
  description = "Check, approve and tag a release of the git repository in which it is started.",
  params = {
    bump = t.enum({ "patch", "minor", "major" }, "Which part of the version goes up"):optional "patch",
    push = t.boolean("Push the branch and the tag"):optional(false),
    remote = t.string("Where to push"):pattern("^[^-]"):optional "origin",
    version_files = t.boolean("Set the version in Cargo.toml, package.json and pyproject.toml"):optional(true),
    changelog = t.boolean("Add the notes to CHANGELOG.md; by default, if there is one"):optional(),
    approver = t.string("A permission: a second person who holds it must approve"):optional(),
  },
  -- The repository is wherever the flow is started, so no narrower folder can be named here.
  uses = { exec = { "git", "sh" }, env = { "RELEASE_CHECKS", "RELEASE_APPROVER" }, write = { "/" } },
  run = function(args, job)
    ---@type Plan
    local release = job.step("plan", function(ctx)
      return plan.make(ctx, args)
    end)

    local checks = {}
    for _, command in ipairs(release.checks) do
      checks[command] = function(ctx)
        ctx.exec({ "sh", "-c", command }, { cwd = release.root, read_only = true })
      end
    end
    job.parallel("checks", checks)

    local files = names_of_files(release)
    job.approve("ship", {
      by = release.approver,
      within = "2d",
      show = {
        version = release.tag,
        after = release.last,
        repository = release.root,
        notes = release.notes,
        commits = #files > 0 and table.concat(files, ", ") or nil,
        pushes_to = args.push and args.remote or nil,
      },
    })

    -- What was checked and approved is what gets released, however long the approval took.
    job.step("unchanged", function(ctx)
      local repository = git.at(ctx, release.root)
      plan.require_clean(repository)
      if
        repository.read("rev-parse", "HEAD") ~= release.head or repository.read("tag", "--list", release.tag) ~= ""
      then
        error("the repository has changed since " .. release.tag .. " was planned; start a new release")
      end
    end)

    local tagged = release.head
    if #files > 0 then
      tagged = job.step("commit", function(ctx)
        return commit(ctx, release)
      end, {
        once = true,
        undo = function(ctx, own)
          local repository = git.at(ctx, release.root)
          if repository.read("rev-parse", "HEAD") == own then
            repository.change("reset", "--keep", release.head)
          end
        end,
      }) or "HEAD"
    end

    job.step("tag", function(ctx)
      local message = release.tag .. "\n\n" .. release.notes
      git.at(ctx, release.root).change("tag", "--annotate", "--cleanup=whitespace", "-m", message, release.tag, tagged)
    end, {
      once = true,
      undo = function(ctx)
        git.at(ctx, release.root).change("tag", "--delete", release.tag)
      end,
    })

    if args.push then
      job.step("push", function(ctx)
        git.at(ctx, release.root).change("push", "--atomic", args.remote, "HEAD", "refs/tags/" .. release.tag)
      end, { once = true })
    end
    return { tagged = release.tag, pushed = args.push }
  end,
}
