local EXPORT = "data/bank.csv"
local PAGE_ROWS = 1000
-- A date such as 03/04/2027 fits two of these, and is refused. Keep the one that your bank uses.
local DATE_FORMATS = { "%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y" }

---@param row table
---@return { date: string, reference: string, order: string?, cents: integer }
local function to_payment(row)
  local reference = tostring(row.reference)
  return {
    date = time.format(time.parse(row.date, { format = DATE_FORMATS }), "%Y-%m-%d"),
    reference = reference,
    order = text.upper(reference):match "SO%-%d+",
    cents = math.floor(text.number(row.amount) * 100 + 0.5),
  }
end

---Returns the money that came in and matches no order.
---@param ctx Ctx
---@param rows table[]
---@return table[]
local function find_mismatches(ctx, rows)
  local payments, ids = {}, {}
  for _, row in ipairs(rows) do
    local is_read, payment = pcall(to_payment, row)
    if not is_read then
      error(("%s has the row %s: %s"):format(EXPORT, json.encode(row), payment), 0)
    elseif payment.cents > 0 then
      table.insert(payments, payment)
      ids[#ids + 1] = payment.order
    end
  end
  local owed = {}
  for _, order in ipairs(ctx.sql.query("orders", "select id, cents from orders where id = any($1)", { ids })) do
    owed[order.id] = order.cents
  end
  local mismatches = {}
  for _, payment in ipairs(payments) do
    if owed[payment.order] ~= payment.cents then
      local mismatch = { date = payment.date, reference = payment.reference, paid = payment.cents }
      mismatch.owed = owed[payment.order]
      table.insert(mismatches, mismatch)
    end
  end
  return mismatches
end

flow "reconcile" {
  description = "Compare the bank's export with the orders, and mail the differences, in cents, to finance.",
  schedule = "0 7 * * 1-5",
  timezone = "Europe/Berlin",
  uses = { read = { "data" }, sql = { "orders" }, email = { "finance@shop.example" } },
  run = function(_, job)
    local report = job.step("compare", function(ctx)
      local count, mismatches = 0, json.array()
      repeat
        local columns = { "date", "reference", "amount" }
        local rows = ctx.files.rows(EXPORT, { select = columns, offset = count, limit = PAGE_ROWS })
        count = count + #rows
        for _, mismatch in ipairs(find_mismatches(ctx, rows)) do
          table.insert(mismatches, mismatch)
        end
      until #rows < PAGE_ROWS
      return { rows = count, mismatches = mismatches }
    end)

    if #report.mismatches > 0 then
      job.step("report", function(ctx)
        local content = csv.encode(report.mismatches, { columns = { "date", "reference", "paid", "owed" } })
        ctx.email.send {
          to = "finance@shop.example",
          subject = ("%d of %d bank rows match no order"):format(#report.mismatches, report.rows),
          text = "The rows are attached.",
          attachments = { { filename = "mismatches.csv", content = content } },
        }
      end, { retries = 3 })
    end
    return report
  end,
}
