-- Everyone reads. The refund flow declares a database of the same name, which may write.
database "orders" { url = "${ORDERS_URL}", read_only = true }
