-- The hub calls this for a waiting approval, a failed run and a failed reload. Post to your chat from here.
tool "notify_desk" {
  description = "Tells the desk of something that needs a person.",
  params = { event = t.string(), text = t.string(), id = t.string() },
  run = function(args, ctx)
    if ctx.caller.name ~= "workflow:notify" then
      ctx.deny "only the hub itself sends notices"
    end
    ctx.log(args.text)
  end,
}
