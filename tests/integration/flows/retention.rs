//! Deleting runs, and values that expire.

use super::{flow, hub_with_flow, last_run, on_last_run, start_waiting_run};
use crate::support::*;

fn row_counts(hub: &TestHub) -> [String; 5] {
    ["runs", "steps", "approvals", "pinned", "idempotency_keys"]
        .map(|table| hub.select(&format!("SELECT count(*) FROM {table}")))
}

#[test]
fn a_run_is_deleted_only_once_it_has_ended_and_with_all_that_hangs_on_it() {
    let hub = hub_with_flow("job.step('tell', function(ctx) ctx.invoke 'tell' end) job.flow 'child'");
    hub.write("tools/tell.lua", &tool("tell", "uses = { signals = { '*' } },", "ctx.signal 'a'"));
    start_waiting_run(&hub);
    on_last_run(&hub, "delete").assert_exit_code(1).assert_stderr_contains("has not ended");
    hub.approve_all();
    let child = hub.json("runs --flow child")[0].clone();
    hub.run(&format!("runs delete {}", text(&child["id"])))
        .assert_exit_code(1)
        .assert_stderr_contains("is part of run");
    assert!(!row_counts(&hub).contains(&"0".into()));
    on_last_run(&hub, "delete").assert_exit_code(0);
    assert_eq!(row_counts(&hub), ["0"; 5]);
}

#[test]
fn scripts_stay_while_a_run_needs_them_and_a_server_stores_them_again() {
    let hub = hub_with_flow("if args.ask then job.approve('go', { by = 'p' }) end return require('m')");
    hub.write(
        "flows/f.lua",
        &hub.read("flows/f.lua").replace("description", "params = { ask = t.boolean() }, description"),
    );
    hub.write("lib/m.lua", "return 'old'");
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana");
    server.post("/api/flows/f", &token, &json!({ "ask": false }));
    on_last_run(&hub, "delete").assert_exit_code(0);
    server.post("/api/flows/f", &token, &json!({ "ask": true }));
    drop(server);

    hub.write("lib/m.lua", "return 'new'");
    hub.ok("flow f ask=false");
    on_last_run(&hub, "delete").assert_exit_code(0);
    hub.approve_all();
    assert_eq!(last_run(&hub)["value"], "old");
}

#[test]
fn retention_keeps_open_runs_and_stops_the_database_from_growing() {
    let hub = hub_with_flow("job.step('big', function() return ('x'):rep(2000) end)");
    hub.write("flows/g.lua", &flow("g", "", "job.wait 'never'"));
    hub.run("flow g").assert_exit_code(4);
    hub.write("hub.lua", "hub 'desk' { limits = { run_retention = '1h', audit_retention = '200ms' } }");
    let token = hub.ok("token create ana");
    let mut pages_after_first_batch = None;
    for _ in 0..11 {
        let server = Server::start(&hub, "");
        for _ in 0..60 {
            assert_eq!(server.post("/api/flows/f", &token, &json!({})).status, 200);
        }
        drop(server);
        assert_eq!(hub.execute("UPDATE runs SET ended = 1 WHERE ended IS NOT NULL"), 60);
        let _server = Server::start(&hub, "");
        eventually("only the open run is left", || hub.select("SELECT count(*) FROM runs") == "1");
        // PostgreSQL frees space when it vacuums, in its own time.
        if !hub.is_on_postgres() {
            let pages: u32 = hub.select("SELECT page_count FROM pragma_page_count").parse().unwrap();
            let first = *pages_after_first_batch.get_or_insert(pages);
            assert!(pages <= first + first / 10, "{first} pages became {pages}");
        }
    }
    assert_eq!(hub.select("SELECT count(*) FROM steps"), "1");
}

#[test]
fn a_value_expires_and_an_increment_keeps_its_time() {
    let tools = [
        tool("set", "", "ctx.store.set('n', 1, { expires = '1h' })"),
        tool("keep", "", "ctx.store.set('n', 1)"),
        tool("add", "", "ctx.store.add 'n'"),
        tool("look", "", "{ n = ctx.store.get 'n', keys = #ctx.store.keys() }"),
    ];
    let test = r#"test("a", function(desk)
      desk.call "set"
      desk.clock.advance "59m"
      expect(desk.call("add").value).equals(2)
      desk.clock.advance "1m"
      expect(desk.call("look").value).equals { keys = 0 }
      desk.call "set"
      desk.call "keep"
      desk.clock.advance "1d"
      expect(desk.call("look").value).equals { n = 1, keys = 1 }
    end)"#;
    let hub = TestHub::new(&[("tools/a.lua", &tools.concat()), ("tests/a_test.lua", test)]);
    assert_contains(&hub.ok("test"), "1 passed");

    hub.ok("call set");
    hub.execute("UPDATE kept_values SET expires = 1");
    assert_eq!(hub.json("call look")["value"], json!({ "keys": 0 }));
    let _server = Server::start(&hub, "");
    eventually("the row is deleted", || hub.select("SELECT count(*) FROM kept_values") == "0");
}
