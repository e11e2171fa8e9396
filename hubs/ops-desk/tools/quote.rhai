tool("order_quote", #{
    description: "What an order costs. The supplier takes 5% off from 20 units, and 10% from 100.",
    params: #{
        unit_cost: t::number("The cost of one unit").min(0),
        quantity: t::integer("How many units").min(1),
    },
    annotations: #{ readOnlyHint: true },
    run: |args| {
        let percent_off = if args.quantity >= 100 { 10 } else if args.quantity >= 20 { 5 } else { 0 };
        let cents = args.unit_cost.to_float() * args.quantity * (100 - percent_off);
        #{ quantity: args.quantity, percent_off: percent_off, total: cents.round() / 100.0 }
    },
});
