tool "mail" {
  description = "Send a message to a teammate and get the reply, or start a flow.",
  params = {
    to = t.string "The name of an agent, a team or a flow",
    message = t.string("For an agent or a team: the task, with all that is needed to do it"):optional(),
    args = t.object(nil, "For a flow: its arguments"):optional(),
  },
  uses = { inherit = true },
  timeout = "1h",
  run = function(args, ctx)
    local reachable = {}
    for _, listed in ipairs(ctx.list_tools()) do
      reachable[listed.name] = listed
    end
    local flow = reachable["flow__" .. args.to]
    if flow and not (args.message and reachable["agent__" .. args.to]) then
      local given = args.args or {}
      given.message = given.message or flow.inputSchema.properties.message and args.message
      return ctx.invoke(flow.name, given)
    end
    return ctx.ask(args.to, args.message or error("an agent needs a `message`, and you may start no such flow", 0))
  end,
}
