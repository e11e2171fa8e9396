//! `hubs/ops-desk`.

use axum::response::IntoResponse;

use crate::support::*;

#[test]
fn the_ops_desk_works_at_once_on_its_own_data() {
    let hub = TestHub::example("ops-desk");
    assert_eq!(
        hub.json("call stock_level sku=lmp-2041")["value"]["stock"],
        json!({ "east": 22, "north": 14, "south": 6, "west": 0 })
    );
    assert_eq!(
        hub.json("call stock_level sku=LMP-2041 location=south --agent north-desk")["value"]["stock"],
        json!({ "north": 14 })
    );
    assert_eq!(hub.ok("call stock_level sku=NOPE"), "No item with code NOPE.");
    assert_eq!(hub.json("call order_quote unit_cost=3 quantity=13")["value"]["total"], 39);
    assert_eq!(hub.json("call order_quote unit_cost=3 quantity=13 --team ops")["value"]["total"], 68.4);

    let order =
        CommandOutput::at_terminal(hub.command("flow reorder location=north"), "y\n").assert_exit_code(0).json();
    assert_eq!(hub.read(text(&order["order"])), "sku,store,quantity,total\nTHR-5512,north,13,360.75\n");
    let report = hub.json("schedules run low-stock-report");
    assert_eq!(hub.read(text(&report["value"]["report"])).lines().count(), 6);
}

#[test]
fn the_ops_desk_asks_a_stock_api_when_one_is_set() {
    let api = MockServer::start(|request, _| {
        axum::Json(json!({ "authorised": request.headers["authorization"] == "Bearer stock-token" })).into_response()
    });
    let hub =
        TestHub::example("ops-desk").with_env("STOCK_API_URL", &api.url).with_env("STOCK_API_TOKEN", "stock-token");
    assert_eq!(hub.json("call stock_level sku=A/1 --agent north-desk")["value"], json!({ "authorised": true }));
    assert_eq!(api.seen(), ["GET /items/A%2F1/stock?location=north"]);
}

#[test]
fn a_large_refund_needs_a_second_person() {
    let hub = TestHub::example("ops-desk");
    hub.run("call refund order=A1 amount=20 --as ana").assert_exit_code(3);
    _ = ["grant ana finance", "grant ben finance", "call refund order=A1 amount=20 --as ana"].map(|line| hub.ok(line));
    hub.run("call refund order=A1 amount=20 --as ana")
        .assert_exit_code(1)
        .assert_stderr_contains("already been refunded");
    hub.run("call refund order=A2 amount=900 --as ana")
        .assert_exit_code(4)
        .assert_stderr_contains("notify_desk: ana asks for approval");
    hub.approve_all();
    hub.ok("call refund order=A2 amount=900 --as ana");
}
