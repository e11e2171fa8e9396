-- Only people with `finance` see this file's tools: `hubrun grant NAME finance`.
local SECOND_PERSON_ABOVE = 500

tool "refund" {
  description = "Refund an order, once. Above " .. SECOND_PERSON_ABOVE .. " a second person must approve it.",
  params = {
    order = t.string("The order number"):pattern "^[A-Z0-9-]+$",
    amount = t.number("How much to pay back"):min(0.01),
    reason = t.string("Why"):optional(),
  },
  approval = {
    by = "finance",
    within = "1d",
    when = function(args)
      return args.amount > SECOND_PERSON_ABOVE
    end,
  },
  annotations = { destructiveHint = true },
  run = function(args, ctx)
    if ctx.store.add("refunds/" .. args.order) > 1 then
      error("Order " .. args.order .. " has already been refunded.")
    end
    local refund = { order = args.order, amount = args.amount, reason = args.reason, by = ctx.caller.name }
    ctx.store.set("refund/" .. args.order, refund)
    return refund
  end,
}
