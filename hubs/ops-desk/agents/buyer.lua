agent "buyer" {
  description = "Prices and places orders with the supplier.",
  instructions = "Find what is low, price it, and start the `reorder` flow when asked to.",
  tools = { "stock_level", "low_stock", "order_quote", "run_status" },
  flows = { "reorder" },
}
