//! How a server takes up the runs that are due.

use super::{hub_with_flow, hub_with_flow_fields, trace};
use crate::support::*;

fn count_runs(hub: &TestHub, condition: &str) -> u32 {
    hub.select(&format!("SELECT count(*) FROM runs WHERE {condition}")).parse().unwrap()
}

#[test]
fn woken_runs_leave_half_of_the_limit_to_callers() {
    let hub = hub_with_flow(r#"job.sleep("z", "1d") job.flow "child""#);
    hub.write("flows/child.lua", &super::flow("child", "", "job.step('s', wait_for_go)"));
    hub.write("hub.lua", "hub 'desk' { limits = { calls = 6 } }");
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana");
    for _ in 0..10 {
        assert_eq!(server.post("/api/flows/f", &token, &json!({})).json()["status"], "waiting");
    }
    hub.execute("UPDATE steps SET started = 1");
    hub.execute("UPDATE runs SET wake = 1");
    eventually("three runs are under way", || trace(&hub) == "waiting waiting waiting");
    assert_eq!(server.post("/api/tools/current_time", &token, &json!({})).status, 200);
    assert_eq!(count_runs(&hub, "flow = 'f' AND status = 'running'"), 3);
    hub.write("go", "");
    eventually("all are done", || count_runs(&hub, "status = 'done'") == 20);
}

#[test]
fn a_queue_drains_in_order_and_within_its_concurrency() {
    let body = r#"if args.n == 0 then job.approve("go", { by = "p" }) end
        return job.step("s", function(ctx) return ctx.store.add "position" - 1 == args.n end)"#;
    let hub = hub_with_flow_fields("concurrency = 1, params = { n = t.integer() },", body);
    let servers = [Server::start(&hub, ""), Server::start(&hub, "")];
    let token = hub.ok("token create ana");
    for n in 0..60 {
        servers[n % 2].post("/api/flows/f", &token, &json!({ "n": n }));
    }
    assert_eq!(count_runs(&hub, "wait_reason = 'concurrency'"), 59);
    hub.approve_all();
    eventually("all are done", || count_runs(&hub, "status = 'done'") == 60);
    assert_eq!(count_runs(&hub, "value = 'true'"), 60);
}
