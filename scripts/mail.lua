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
    for _, tool_info in ipairs(ctx.list_tools()) do
      reachable[tool_info.name] = tool_info
    end
    local flow = reachable["flow__" .. args.to]
    -- If a flow and an agent have the same name, a message goes to the agent.
    local is_for_agent = args.message and reachable["agent__" .. args.to]
    if flow and not is_for_agent then
      local flow_args = args.args or {}
      -- A flow receives the message only if it has a parameter for it.
      if not flow_args.message then
        flow_args.message = flow.inputSchema.properties.message and args.message
      end
      return ctx.invoke(flow.name, flow_args)
    end
    if not args.message then
      error("an agent needs a `message`, and you may start no such flow", 0)
    end
    return ctx.ask(args.to, args.message)
  end,
}
