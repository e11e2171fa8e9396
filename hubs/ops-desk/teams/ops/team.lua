team "ops" {
  description = "Keeps the stores stocked.",
  lead = "north-desk",
  members = { "buyer" },
}
