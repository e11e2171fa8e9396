tool "run_status" {
  description = "Get a flow run's status, its value or error, and its steps.",
  params = { id = t.string "The run's id, as given when the flow was started" },
  annotations = { readOnlyHint = true },
  run = function(args, ctx)
    return ctx.run_status(args.id)
  end,
}
