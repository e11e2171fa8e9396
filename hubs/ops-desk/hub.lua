hub "ops-desk" {
  description = "Stock, reorders and refunds for a home-goods retailer with four stores.",
  notify = "notify_desk",
}
