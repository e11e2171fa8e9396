-- This agent sees one store only, whatever it asks for.
override "stock_level" {
  run = function(args, _, base)
    return base { sku = args.sku, location = "north" }
  end,
}

override "low_stock" {
  run = function(_, _, base)
    return base { location = "north" }
  end,
}
