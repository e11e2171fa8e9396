-- The team orders by the case. This Lua override wraps a tool that is written in Rhai.
local CASE = 12

override "order_quote" {
  description = "What an order costs, rounded up to whole cases of " .. CASE .. ".",
  run = function(args, _, base)
    return base { unit_cost = args.unit_cost, quantity = math.ceil(args.quantity / CASE) * CASE }
  end,
}
