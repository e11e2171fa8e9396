flow "low-stock-report" {
  description = "Write the night's list of what is low to workspace/reports/.",
  schedule = "30 2 * * *",
  timezone = "Europe/Berlin",
  uses = { tools = { "low_stock" }, write = { "workspace/reports" } },
  run = function(_, job)
    return job.step("report", function(ctx)
      local low = ctx.tools.low_stock()
      local path = "workspace/reports/low-stock-" .. time.format(ctx.now(), "%Y-%m-%d", "Europe/Berlin") .. ".csv"
      ctx.files.write(path, csv.encode(low, { columns = { "store", "sku", "name", "in_stock", "reorder_at" } }))
      return { report = path, low = #low }
    end, { retries = 2 })
  end,
}
