tool "find_order" {
  description = "Look up an order: its customer, its amount in cents and its status.",
  params = { id = t.string("The order's number"):pattern "^SO-[0-9]+$" },
  uses = { sql = { "orders" } },
  annotations = { readOnlyHint = true },
  run = function(args, ctx)
    local orders = ctx.sql.query("orders", "select * from orders where id = $1", { args.id })
    return orders[1] or error("there is no order " .. args.id, 0)
  end,
}
