agent "north-desk" {
  description = "Answers stock questions for the north store.",
  instructions = file "system.md",
  tools = {
    "stock_level",
    "low_stock",
    "order_quote",
    "run_status",
    "search_knowledge",
    "read_knowledge",
    "card",
    "mcp__tickets",
  },
  flows = { "reorder" },
}
