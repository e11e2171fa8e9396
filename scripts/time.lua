tool "current_time" {
  description = "The date and time now.",
  params = { timezone = t.string("Such as Europe/Berlin"):optional "UTC" },
  annotations = { readOnlyHint = true },
  run = function(args, ctx)
    local now = ctx.now()
    local zone = args.timezone
    return { time = time.format(now, nil, zone), weekday = time.format(now, "%A", zone), timezone = zone }
  end,
}
