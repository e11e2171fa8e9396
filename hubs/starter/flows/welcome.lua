-- Try it: hubrun flow welcome name=Ada. A finished step never runs again, even after a crash.
flow "welcome" {
  description = "Write a welcome note to workspace/welcome.txt.",
  params = {
    name = t.string("Whom to welcome"):optional "world",
    review = t.boolean("Wait for approval before writing"):optional(false),
  },
  uses = { tools = { "greet" }, write = { "workspace" } },
  run = function(args, job)
    local note = job.step("greet", function(ctx)
      return ctx.tools.greet { name = args.name }
    end)
    if args.review then
      job.approve("review", { show = { note = note } })
    end
    job.step("write", function(ctx)
      ctx.files.write("workspace/welcome.txt", note)
    end)
    return note
  end,
}
