local MESSAGE = [[
Hello {{ customer }},

we have refunded {{ amount }} for your order {{ id }}. It should reach you within five days.
]]

flow "refund" {
  description = "Refund an order in full. Someone in finance approves it, and the customer gets a message.",
  params = { id = t.string "The order's number", reason = t.string("Why"):max(200) },
  uses = { sql = { "orders" }, tools = { "find_order", "mcp__vendor__createRefund" }, email = { "*" } },
  run = function(args, job)
    local order = job.step("look up", function(ctx)
      return ctx.tools.find_order { id = args.id }
    end)
    if order.status ~= "paid" then
      error(("order %s is %s, so it cannot be refunded"):format(order.id, order.status), 0)
    end
    local amount = ("%.2f €"):format(order.cents / 100)
    job.approve("refund", {
      by = "finance",
      show = { order = order.id, customer = order.customer, amount = amount, reason = args.reason },
    })

    -- Of two runs for one order, only one gets past this. Its key lets the same step run again after a crash.
    local key = job.step("reserve", function(ctx)
      local reserve = [[
        update orders set status = 'refunding', refund_id = $2
        where id = $1 and (status = 'paid' or refund_id = $2)
      ]]
      if ctx.sql.execute("orders", reserve, { order.id, ctx.key }).changes == 0 and not ctx.dry_run then
        error("order " .. order.id .. " is already being refunded", 0)
      end
      return ctx.key
    end)

    -- The vendor answers a repeated key with the first refund, so retries are safe.
    local refund = job.step("ask the vendor", function(ctx)
      return ctx.tools.mcp__vendor__createRefund {
        payment_id = order.payment_id,
        ["Idempotency-Key"] = key,
        body = { cents = order.cents, reason = args.reason },
      } or { id = "dry-run" }
    end, { retries = 3 })

    local outcome = job.wait("settled", { key = "refund:" .. refund.id, within = "3d" })
    local status = outcome == "failed" and "paid" or "refunded"
    job.step("record", function(ctx)
      ctx.sql.execute("orders", "update orders set status = $2, refund_id = $3 where id = $1", {
        order.id,
        status,
        refund.id,
      })
    end, { retries = 3 })
    if outcome == "failed" then
      error("the vendor could not refund order " .. order.id, 0)
    end

    job.step("tell the customer", function(ctx)
      ctx.email.send {
        to = order.email,
        subject = "Your refund of " .. amount,
        text = template.render(MESSAGE, { customer = order.customer, amount = amount, id = order.id }),
      }
    end, { retries = 3 })
    return { order = order.id, refund = refund.id, cents = order.cents }
  end,
}
