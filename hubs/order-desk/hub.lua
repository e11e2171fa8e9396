hub "order-desk" {
  description = "Looks up orders, refunds them after an approval, and checks them against the bank.",
}
