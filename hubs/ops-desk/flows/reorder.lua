flow "reorder" {
  description = "Price what is low, ask for approval, and write the purchase order.",
  params = { location = t.enum(require("stock").STORES, "Only this store"):optional() },
  uses = { tools = { "low_stock", "order_quote" }, write = { "workspace/orders" } },
  concurrency = 1,
  run = function(args, job)
    local low = job.step("find", function(ctx)
      return ctx.tools.low_stock { location = args.location }
    end)
    if #low == 0 then
      return "Nothing is low."
    end

    local lines = job.map("price", low, function(ctx, item)
      local quote = ctx.tools.order_quote { unit_cost = item.unit_cost, quantity = 2 * item.reorder_at - item.in_stock }
      return { sku = item.sku, store = item.store, quantity = quote.quantity, total = quote.total }
    end)
    local cents = 0
    for _, line in ipairs(lines) do
      cents = cents + math.floor(line.total * 100 + 0.5)
    end
    local order = csv.encode(lines, { columns = { "sku", "store", "quantity", "total" } })

    job.approve("order", { by = "finance", show = { order = order, total = cents / 100 } })
    local path = job.step("write", function(ctx)
      -- The key is the same on every try, so a crash here cannot leave two orders.
      local name = "workspace/orders/" .. text.replace(ctx.key, ":", "-") .. ".csv"
      ctx.files.write(name, order)
      return name
    end)
    return { order = path, lines = #lines, total = cents / 100 }
  end,
}
