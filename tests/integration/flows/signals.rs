//! `job.wait`, and the signals that end it.

use std::collections::BTreeSet;

use super::{hub_with_flow, last_run, on_last_run, start_waiting_run};
use crate::support::*;

const WAIT: &str = "return job.wait('paid', { key = 'order:1', within = '3d' })";

fn add_sender(hub: &TestHub, body: &str) {
    let uses = "uses = { signals = { 'order:*' } }";
    hub.write(
        "flows/send.lua",
        &format!("flow 'send' {{ description = 'd', {uses}, run = function(_, job) {body} end }}"),
    );
}

fn values(hub: &TestHub) -> Vec<Value> {
    hub.json("runs --flow f").as_array().unwrap().iter().rev().map(|run| run["value"].clone()).collect()
}

#[test]
fn a_run_says_what_it_waits_for_and_goes_on_with_the_signals_value() {
    let hub = hub_with_flow(WAIT);
    let run = start_waiting_run(&hub);
    assert_contains(text(&run["waits_for"]), "waits in \"paid\" for the signal \"order:1\" until 20");
    assert_eq!(hub.json(r#"signal order:1 --args {"cents":5}"#), json!({ "key": "order:1", "run": run["id"] }));
    assert_eq!(last_run(&hub)["value"], json!({ "cents": 5 }));
    assert_eq!(hub.json("audit --tool hubrun:signal")[0]["args"]["key"], "order:1");
}

#[test]
fn each_signal_goes_to_one_wait_in_order_whichever_comes_first() {
    let hub = hub_with_flow(WAIT);
    hub.ok("signal order:1 --args 1");
    hub.ok("signal order:1 --args 2");
    hub.ok("signal order:2 --args 0");
    for _ in 0..5 {
        hub.run("flow f");
    }
    hub.ok("signal order:1 --args 3");
    hub.ok("signal order:1 --args 4");
    assert_eq!(json!(values(&hub)), json!([1, 2, 3, 4, null]));
}

#[test]
fn signals_and_waits_that_race_are_paired_exactly() {
    let hub = hub_with_flow(WAIT);
    let _servers = [Server::start(&hub, ""), Server::start(&hub, "")];
    std::thread::scope(|scope| {
        for number in 0..8 {
            let hub = &hub;
            scope.spawn(move || hub.run("flow f"));
            scope.spawn(move || hub.ok(&format!("signal order:1 --args {number}")));
        }
    });
    eventually("every run is done", || column(&hub.json("runs"), "status") == ["done"; 8]);
    assert_eq!(BTreeSet::from_iter(values(&hub).iter().map(Value::as_u64)), (0..8).map(Some).collect());
}

#[test]
fn a_signal_after_the_deadline_is_kept_for_the_next_wait() {
    let hub = hub_with_flow(WAIT);
    start_waiting_run(&hub);
    hub.execute("UPDATE steps SET started = 1");
    hub.execute("UPDATE waits SET deadline = 2");
    assert_eq!(hub.json("signal order:1 --args 7")["run"], Value::Null);
    on_last_run(&hub, "resume").assert_exit_code(1).assert_stderr_contains("no signal \"order:1\" came within 3d");
    // Resuming a failed wait begins it again.
    assert_eq!(on_last_run(&hub, "resume").stdout, "7\n");
}

#[test]
fn a_signal_before_the_deadline_wins_even_if_the_run_resumes_after_it() {
    let hub = hub_with_flow(WAIT);
    add_sender(&hub, "job.step('tell', function(ctx) ctx.signal('order:1', 'in time') end)");
    start_waiting_run(&hub);
    hub.ok("flow send");
    hub.execute("UPDATE steps SET started = 1");
    assert_eq!(on_last_run(&hub, "resume").stdout, "in time\n");
}

#[test]
fn a_cancelled_run_takes_no_signal() {
    let hub =
        hub_with_flow(&format!("job.step('a', marks 'a', {{ undo = function(ctx) ctx.invoke 'pay' end }}) {WAIT}"));
    start_waiting_run(&hub);
    on_last_run(&hub, "cancel");
    assert_eq!(last_run(&hub)["status"], "waiting", "its undo needs an approval");
    assert_eq!(hub.json("signal order:1")["run"], Value::Null);
}

#[test]
fn a_step_that_is_tried_again_sends_each_of_its_signals_once() {
    let hub = hub_with_flow(WAIT);
    add_sender(
        &hub,
        "job.step('tell', function(ctx)
           local attempt = ctx.store.add 'attempts'
           ctx.signal('order:1', attempt)
           if attempt > 1 then ctx.signal('order:1', -attempt) end
           assert(attempt == 3)
         end, { retries = 2, backoff = 0 })",
    );
    hub.ok("flow send");
    for _ in 0..3 {
        hub.run("flow f");
    }
    assert_eq!(json!(values(&hub)), json!([1, -2, null]));
}

#[test]
fn a_script_sends_only_the_signals_in_its_uses() {
    let hub = hub_with_flow(WAIT);
    add_sender(&hub, "job.step('tell', function(ctx) ctx.signal 'my order:1' end)");
    hub.run("flow send").assert_stderr_contains("the signal \"my order:1\" is not in `uses.signals`");
}

#[test]
fn a_secret_in_a_signal_is_stored_only_encrypted() {
    let hub = hub_with_flow(&format!("return #(function() {WAIT} end)()")).with_env("TOKEN", "a-very-secret-token");
    let uses = "uses = { signals = { '*' }, secrets = { 'TOKEN' } },";
    hub.write("tools/send.lua", &tool("send", uses, "ctx.signal('order:1', ctx.secrets.TOKEN)"));
    hub.ok("call send");
    assert!(!hub.stored_text().contains("very-secret"));
    assert_eq!(hub.ok("flow f"), "19");
    assert!(!hub.stored_text().contains("very-secret"));
}

#[test]
fn a_hubs_test_sends_signals_and_moves_time_past_deadlines() {
    let hub = hub_with_flow("return job.wait('paid', { within = '30s' })");
    hub.write(
        "tests/a_test.lua",
        r#"test("a", function(desk)
          local first, second = desk.flow "f", desk.flow "f"
          expect(desk.signal("paid", { n = 1 })).contains { id = first.id, value = { n = 1 } }
          desk.clock.advance "30s"
          expect(desk.run(second).outcome).equals "timeout"
          expect(desk.signal("paid", 2)).equals(nil)
          desk.clock.advance "7d"
          expect(desk.flow("f").status).equals "waiting"
        end)"#,
    );
    assert_contains(&hub.ok("test"), "1 passed");
}
