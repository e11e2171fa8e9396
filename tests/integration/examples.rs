//! `hubs/ops-desk`.

use axum::response::IntoResponse;

use crate::support::*;

#[test]
fn the_ops_desk_works_at_once_on_its_own_data() {
    let desk = Desk::example("ops-desk");
    assert_eq!(
        desk.json("call stock_level sku=lmp-2041")["value"]["stock"],
        json!({ "east": 22, "north": 14, "south": 6, "west": 0 })
    );
    assert_eq!(
        desk.json("call stock_level sku=LMP-2041 location=south --agent north-desk")["value"]["stock"],
        json!({ "north": 14 })
    );
    assert_eq!(desk.ok("call stock_level sku=NOPE"), "No item with code NOPE.");
    assert_eq!(desk.json("call order_quote unit_cost=3 quantity=13")["value"]["total"], 39);
    assert_eq!(desk.json("call order_quote unit_cost=3 quantity=13 --team ops")["value"]["total"], 68.4);

    let order = Ran::at_terminal(desk.command("flow reorder location=north"), "y\n").exits(0).json();
    assert_eq!(desk.read(text(&order["order"])), "sku,store,quantity,total\nTHR-5512,north,13,360.75\n");
    let report = desk.json("schedules run low-stock-report");
    assert_eq!(desk.read(text(&report["value"]["report"])).lines().count(), 6);
}

#[test]
fn the_ops_desk_asks_a_stock_api_when_one_is_set() {
    let api = Mock::start(|request, _| {
        axum::Json(json!({ "authorised": request.headers["authorization"] == "Bearer stock-token" })).into_response()
    });
    let desk = Desk::example("ops-desk").with_env("STOCK_API_URL", &api.url).with_env("STOCK_API_TOKEN", "stock-token");
    assert_eq!(desk.json("call stock_level sku=A/1 --agent north-desk")["value"], json!({ "authorised": true }));
    assert_eq!(api.seen(), ["GET /items/A%2F1/stock?location=north"]);
}

#[test]
fn a_large_refund_needs_a_second_person() {
    let desk = Desk::example("ops-desk");
    desk.run("call refund order=A1 amount=20 --as ana").exits(3);
    _ = ["grant ana finance", "grant ben finance", "call refund order=A1 amount=20 --as ana"].map(|line| desk.ok(line));
    desk.run("call refund order=A1 amount=20 --as ana").exits(1).says("already been refunded");
    desk.run("call refund order=A2 amount=900 --as ana").exits(4).says("notify_desk: ana asks for approval");
    desk.approve_all();
    desk.ok("call refund order=A2 amount=900 --as ana");
}
