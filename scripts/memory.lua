local READ_ONLY = { readOnlyHint = true }

tool "capture_thought" {
  description = "Remember something for the person you work for. Nobody else can find it.",
  params = {
    content = t.string("What to remember, in words that make sense without context"):min(1),
    tags = t.list(t.string(), "Topics"):optional(),
  },
  uses = { memory = true },
  run = function(args, ctx)
    return ctx.memory.add(args.content, args.tags)
  end,
}

tool "search_thoughts" {
  description = "Search what was remembered for this person, by meaning and by words.",
  params = { query = t.string "What to look for", limit = t.integer("How many"):min(1):max(100):optional(10) },
  uses = { memory = true },
  -- The first search may download the embedding model.
  timeout = "10m",
  annotations = READ_ONLY,
  run = function(args, ctx)
    return ctx.memory.search(args.query, args.limit)
  end,
}

tool "browse_recent" {
  description = "What was last remembered for this person, newest first.",
  params = { limit = t.integer("How many"):min(1):max(100):optional(10) },
  uses = { memory = true },
  annotations = READ_ONLY,
  run = function(args, ctx)
    return ctx.memory.recent(args.limit)
  end,
}

tool "get_stats" {
  description = "How much is remembered for this person, since when, and under which tags.",
  uses = { memory = true },
  annotations = READ_ONLY,
  run = function(_, ctx)
    return ctx.memory.stats()
  end,
}
