flow "vendor_events" {
  description = "Tells a waiting refund how it ended.",
  webhook = { secret = "VENDOR_WEBHOOK_SECRET", scheme = "standard" },
  callable = false,
  uses = { signals = { "refund:*" } },
  run = function(event, job)
    if event.type == "refund.updated" and event.data.status ~= "pending" then
      job.step("tell", function(ctx)
        ctx.signal("refund:" .. event.data.id, event.data.status)
      end)
    end
  end,
}
