//! The example hubs in `hubs/`, and `ops-desk` in detail.

use axum::response::IntoResponse;

use crate::support::*;

fn ops_desk() -> TestHub {
    TestHub::example("ops-desk")
}

fn ops_desk_with_finance_staff() -> TestHub {
    let hub = ops_desk();
    hub.ok("grant ana finance");
    hub.ok("grant ben finance");
    hub
}

#[test]
fn every_example_hub_passes_check_and_its_own_tests() {
    for folder in std::fs::read_dir(project().join("hubs")).unwrap() {
        let hub = TestHub::example(folder.unwrap().file_name().to_str().unwrap());
        hub.ok("check");
        hub.ok("test");
    }
}

#[test]
fn stock_level_reads_the_sample_data_by_default() {
    let called = ops_desk().json("call stock_level sku=lmp-2041");
    assert_eq!(called["value"]["stock"], json!({ "east": 22, "north": 14, "south": 6, "west": 0 }));
}

#[test]
fn stock_level_says_when_an_item_is_unknown() {
    assert_eq!(ops_desk().ok("call stock_level sku=NOPE"), "No item with code NOPE.");
}

#[test]
fn stock_level_shows_the_north_desk_only_its_own_store() {
    let called = ops_desk().json("call stock_level sku=LMP-2041 location=south --agent north-desk");
    assert_eq!(called["value"]["stock"], json!({ "north": 14 }));
}

#[test]
fn stock_level_calls_the_stock_api_when_one_is_set() {
    let api = MockServer::start(|request, _| {
        let authorized = request.headers["authorization"] == "Bearer stock-token";
        axum::Json(json!({ "authorized": authorized })).into_response()
    });
    let hub = ops_desk().with_env("STOCK_API_URL", &api.url).with_env("STOCK_API_TOKEN", "stock-token");
    assert_eq!(hub.json("call stock_level sku=A/1 --agent north-desk")["value"], json!({ "authorized": true }));
    assert_eq!(api.seen(), ["GET /items/A%2F1/stock?location=north"]);
}

#[test]
fn order_quote_is_overridden_for_the_ops_team() {
    let hub = ops_desk();
    assert_eq!(hub.json("call order_quote unit_cost=3 quantity=13")["value"]["total"], 39);
    assert_eq!(hub.json("call order_quote unit_cost=3 quantity=13 --team ops")["value"]["total"], 68.4);
}

#[test]
fn reorder_writes_an_order_once_it_is_approved() {
    let hub = ops_desk();
    hub.ok("grant ana finance");
    hub.ok("grant ben finance");
    let run = hub.json("flow reorder location=north --as ana");
    hub.run(&format!("approve {} --as ana", text(&run["approval"]))).assert_exit_code(3);
    hub.approve_all();
    let result = &hub.json("runs")[0]["value"];
    assert_eq!(hub.read(text(&result["order"])), "sku,store,quantity,total\nTHR-5512,north,13,360.75\n");
}

#[test]
fn the_low_stock_schedule_writes_a_report() {
    let hub = ops_desk();
    let run = hub.json("schedules run low-stock-report");
    let report = hub.read(text(&run["value"]["report"]));
    assert_eq!(report.lines().count(), 6, "{report}");
}

#[test]
fn a_refund_needs_the_finance_permission() {
    assert_snapshot!(ops_desk().run("call refund order=A1 amount=20 --as ana"), @r#"
    exit code: 3
    --- stderr
    error: "refund" is restricted: ana does not have `finance`
      help: to allow it, run `hubrun grant ana finance`
    "#);
}

#[test]
fn an_order_cannot_be_refunded_twice() {
    let hub = ops_desk_with_finance_staff();
    hub.ok("call refund order=A1 amount=20 --as ana");
    hub.run("call refund order=A1 amount=20 --as ana")
        .assert_exit_code(1)
        .assert_stderr_contains("error: Order A1 has already been refunded.");
}

#[test]
fn a_large_refund_needs_a_second_persons_approval() {
    let hub = ops_desk_with_finance_staff();
    // Not a snapshot, because the notification is printed in parallel with the rest.
    hub.run("call refund order=A2 amount=900 --as ana")
        .assert_exit_code(4)
        .assert_stderr_contains("notify_desk: ana asks for approval")
        .assert_stderr_contains("by someone else with `finance`");
    hub.approve_all();
    hub.ok("call refund order=A2 amount=900 --as ana");
}
