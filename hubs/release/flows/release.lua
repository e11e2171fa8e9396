local changes = require "changes"
local git = require "git"
local github = require "github"
local plan = require "plan"

flow "release" {
  description = "Check, approve and tag a release of the git repository in which it is started.",
  params = {
    bump = t.enum({ "auto", "patch", "minor", "major" }, "Which number goes up; auto follows the commits")
      :optional "auto",
    version = t.string("Release exactly this version"):optional(),
    pre = t.string("Make a pre-release with this label, such as rc"):optional(),
    package = t.string("Release only this member of a workspace, by its name or folder"):optional(),
    files = t.list(t.string(), "More files in which the old version becomes the new one"):optional(),
    push = t.boolean("Push the branch and the tag"):optional(false),
    remote = t.string("Where to push"):pattern("^[^-]"):optional "origin",
    github = t.boolean("Also make the GitHub release"):optional(false),
    version_files = t.boolean("Set the version in manifests and lock files"):optional(true),
    changelog = t.boolean("Add the notes to the changelog; by default, if there is one"):optional(),
    approver = t.string("A permission: a second person who has it must approve"):optional(),
  },
  uses = {
    exec = { "git", "sh" },
    env = { "RELEASE_CHECKS", "RELEASE_APPROVER", "GITHUB_API_URL", "GITHUB_REPOSITORY", table.unpack(git.VARIABLES) },
    secrets = { "GITHUB_TOKEN" },
    http = { "${GITHUB_API_URL:-" .. github.DEFAULT_API .. "}" },
    -- The repository is wherever the flow is started, so no narrower folder can be named here.
    write = { "/" },
  },
  run = function(args, job)
    ---@type Plan
    local release = job.step("plan", function(ctx)
      return plan.make(ctx, args)
    end)

    ---A step that calls `work` with the plan.
    ---@param work fun(ctx: Ctx, release: Plan, value?: any): any
    ---@return fun(ctx: Ctx, value?: any): any
    local function with_plan(work)
      return function(ctx, value)
        return work(ctx, release, value)
      end
    end

    -- The checks see the edited files, which are then put back for as long as the approval takes.
    if #release.checks > 0 then
      local checks = {}
      for _, command in ipairs(release.checks) do
        checks[command] = function(ctx)
          ctx.exec({ "sh", "-c", command }, { cwd = release.root, read_only = true })
        end
      end
      job.step("edit", with_plan(changes.edit), { undo = with_plan(changes.restore) })
      job.parallel("checks", checks)
      job.step("restore", with_plan(changes.restore), { pivot = true })
    end

    job.approve("ship", { by = release.approver, within = "2d", show = plan.summary(release) })

    -- What was checked and approved is what gets released, however long the approval took.
    job.step("unchanged", with_plan(plan.require_unchanged))
    if next(release.files) then
      job.step("commit", with_plan(changes.commit), { once = true, undo = with_plan(changes.undo_commit) })
    end
    job.step("tag", with_plan(changes.tag), { once = true, undo = with_plan(changes.undo_tag) })
    if args.push then
      job.step("push", with_plan(changes.push), { once = true, pivot = true })
    end

    local result = { tagged = release.tag, pushed = args.push }
    if args.github then
      result.github = job.step("github", with_plan(github.publish), { retries = 2 })
    end
    return result
  end,
}
