-- The supplier has no API, so this uses its portal. To try it: `python3 portal/portal.py`, and see .env.example.
tool "supplier_orders" {
  description = "Our open orders with the supplier, from its portal.",
  params = { sku = t.string("Only this item"):optional "" },
  uses = {
    browser = { "${PORTAL_URL}" },
    profile = "supplier",
    env = { "PORTAL_URL", "PORTAL_USER" },
    secrets = { "PORTAL_PASSWORD" },
  },
  timeout = "2m",
  run = function(args, ctx)
    local browser = ctx.browser
    browser.navigate(ctx.env.PORTAL_URL)
    if browser.text "h1" == "Sign in" then
      browser.fill("#user", ctx.env.PORTAL_USER)
      browser.fill("#password", ctx.secrets.PORTAL_PASSWORD)
      browser.click "#sign-in"
    end
    browser.fill("#sku", args.sku)
    browser.click "#search"

    local orders = json.array()
    for _, row in ipairs(text.lines(browser.text "#orders tbody")) do
      local cells = text.split(row, "\t")
      orders[#orders + 1] = { order = cells[1], sku = cells[2], quantity = tonumber(cells[3]), due = cells[4] }
    end
    return orders
  end,
}
