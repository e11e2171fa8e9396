local ORDER = {
  id = "SO-1001",
  customer = "Café Müller",
  email = "cafe@customer.example",
  cents = 4990,
  payment_id = "pay_1001",
  status = "paid",
}

---Starts a refund, with fakes for the database, the vendor and the mail server.
---@param desk Desk
local function start_refund(desk)
  desk.env { VENDOR_WEBHOOK_SECRET = "whsec_c2VjcmV0IGZvciBhIHRlc3Q=" }
  desk.grant("approver", "finance")
  desk.fake.sql("orders select", { ORDER })
  local fakes = {
    updates = desk.fake.sql("orders update", { changes = 1 }),
    vendor = desk.fake.tool("mcp__vendor__createRefund", { id = "re_1", status = "pending" }),
    mail = desk.fake.email(),
  }
  return desk.flow("refund", { id = "SO-1001", reason = "broken" }), fakes
end

test("a refund waits for finance and for the vendor, and then the customer is told", function(desk)
  local run, fakes = start_refund(desk)
  expect(fakes.vendor.calls).equals {}

  desk.approve(run, "approver")
  expect(fakes.vendor.calls[1]).contains { payment_id = "pay_1001", body = { cents = 4990 } }
  expect(fakes.mail.calls).equals {}

  desk.webhook("vendor_events", { type = "refund.updated", data = { id = "re_1", status = "settled" } })
  expect(desk.run(run).status).equals "done"
  expect(fakes.updates.calls[2].values).equals { "SO-1001", "refunded", "re_1" }
  expect(fakes.mail.calls[1]).contains { to = { "cafe@customer.example" }, subject = "Your refund of 49.90 €" }
end)

test("a refund that the vendor fails leaves the order paid", function(desk)
  local run, fakes = start_refund(desk)
  desk.approve(run, "approver")
  desk.webhook("vendor_events", { type = "refund.updated", data = { id = "re_1", status = "failed" } })
  expect(desk.run(run).status).equals "failed"
  expect(fakes.updates.calls[2].values[2]).equals "paid"
  expect(fakes.mail.calls).equals {}
end)

test("an order that another run has reserved is not refunded again", function(desk)
  local run, fakes = start_refund(desk)
  desk.fake.sql("orders update", { changes = 0 })
  expect(desk.approve(run, "approver").error).contains "already being refunded"
  expect(fakes.vendor.calls).equals {}
end)

test("only the refund flow reaches the vendor", function(desk)
  expect(desk.call("mcp__vendor__createRefund").outcome).equals "denied"
end)
