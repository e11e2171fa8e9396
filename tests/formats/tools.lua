-- The hub whose state the databases beside this file hold. Each is a `hubrun backup` of one released format.
tool "count" {
  description = "Counts its calls.",
  run = function(_, ctx)
    return ctx.store.add "count"
  end,
}

tool "remember" {
  description = "Stores a secret, which is sealed.",
  params = { secret = t.string():secret() },
  run = function(args, ctx)
    ctx.store.set("secret", args.secret)
  end,
}

tool "recall" {
  description = "The length of that secret.",
  run = function(_, ctx)
    return #ctx.store.get "secret"
  end,
}

tool "refund" {
  description = "Needs a second person.",
  approval = { by = "finance" },
  run = function()
    return "paid"
  end,
}

flow "ship" {
  description = "Waits between two steps.",
  run = function(_, job)
    local packed = job.step("pack", function(ctx)
      return ctx.store.add "packed"
    end)
    job.approve("ship", { by = "finance", within = "36000d" })
    return "shipped " .. packed .. " from before"
  end,
}

-- Since format 2, whose key was rotated while this waited.
flow "unlock" {
  description = "Waits with a secret.",
  params = { secret = t.string():secret() },
  run = function(args, job)
    job.approve("unlock", { by = "finance", within = "36000d", show = { args.secret } })
    return #args.secret
  end,
}
