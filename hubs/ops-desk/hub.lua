hub "ops-desk" {
  description = "Stock, reorders and refunds for a home-goods retailer with four stores.",
  notify = "notify_desk",
  browser = { cdp_url = "${BROWSER_CDP_URL:-}", mcp_url = "${BROWSER_MCP_URL:-}" },
}
