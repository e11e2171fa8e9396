-- Off until TICKETS_URL and TICKETS_TOKEN are set. Its tools are then mcp__tickets__<tool>.
mcp "tickets" {
  url = "${TICKETS_URL}",
  transport = "http",
  headers = { Authorization = "Bearer ${TICKETS_TOKEN}" },
}
