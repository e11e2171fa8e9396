-- These are in the flow's folder, so nothing but the flow can write an order or move money.
database "orders" { url = "${ORDERS_URL}" }

openapi "vendor" {
  spec = "vendor.yaml",
  url = "${VENDOR_URL}",
  tools = { "createRefund" },
  auth = { token_url = "${VENDOR_TOKEN_URL}", client_id = "${VENDOR_ID}", client_secret = "${VENDOR_SECRET}" },
}
