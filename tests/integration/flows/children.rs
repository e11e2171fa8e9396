//! Runs that depend on other runs: child flows, and the queue of a flow with a `concurrency` limit.

use super::{flow, hub_with_flow, hub_with_flow_fields, last_run, start_waiting_run, trace};
use crate::support::*;

const CALLS_CHILD: &str = r#"
    job.step("a", marks "a")
    return job.flow("child") + 1"#;

#[test]
fn a_parent_waits_while_its_child_waits() {
    let hub = hub_with_flow(CALLS_CHILD);
    start_waiting_run(&hub);
    hub.approve_all();
    assert_eq!(last_run(&hub)["value"], 2);
    assert_eq!(column(&hub.json("runs"), "flow"), ["child", "f"]);
}

#[test]
fn a_retry_that_calls_a_child_with_other_arguments_starts_a_new_run() {
    let hub = hub_with_flow(
        r#"return job.step("s", function(ctx)
          local attempt = ctx.store.add "n"
          local result = ctx.invoke("flow__child", { n = attempt })
          if attempt == 1 then error "again" end
          return result
        end, { retries = 1, backoff = 0 })"#,
    );
    hub.write("flows/child.lua", &flow("child", "params = { n = t.integer() },", "return args.n"));
    assert_eq!(hub.ok("flow f"), "2");
}

#[test]
fn a_run_that_fails_cancels_its_waiting_children() {
    let hub = hub_with_flow(
        r#"job.parallel("p", {
          a = function(ctx) ctx.invoke "flow__child" end,
          b = function() error "broken" end,
        })"#,
    );
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("step \"p/b\": broken");
    assert_eq!(column(&hub.json("runs"), "status"), ["cancelled", "failed"]);
    assert_eq!(hub.json("approvals"), json!([]));
}

#[test]
fn a_run_over_the_concurrency_limit_is_queued_until_an_earlier_one_ends() {
    let hub = hub_with_flow_fields("concurrency = 1,", CALLS_CHILD);
    start_waiting_run(&hub);
    assert_snapshot!(hub.run("flow f"), @r#"
    exit code: 4
    --- stderr
    run [id]
    waiting: run [id] is queued, because flow "f" is at its `concurrency` limit
      help: `hubrun runs` shows the runs ahead of it
    "#);
    assert_eq!(trace(&hub), "a");

    hub.approve_all();
    assert_eq!(column(&hub.json("runs --flow f"), "status"), ["waiting", "done"]);
    assert_eq!(trace(&hub), "a a");

    hub.approve_all();
    assert_eq!(last_run(&hub)["value"], 2);
    assert_eq!(hub.json("runs").as_array().unwrap().len(), 4, "expected two parents and two children");
}

#[test]
fn two_queued_runs_both_start_when_two_runs_end_together() {
    let hub = hub_with_flow_fields("concurrency = 2,", "job.approve('go', { by = 'p' })");
    let admitted = [start_waiting_run(&hub), start_waiting_run(&hub)];
    for _ in 0..2 {
        hub.run("flow f").assert_exit_code(4).assert_stderr_contains("is queued");
    }
    // While the hub does not load, `cancel` cannot start a queued run, so the server finds room for two at once.
    hub.write("tools/broken.lua", "{{");
    for run in admitted {
        hub.ok(&format!("runs cancel {}", text(&run["id"])));
    }
    hub.write("tools/broken.lua", "");
    let _server = Server::start(&hub, "");
    eventually("both queued runs have started", || hub.json("approvals").as_array().unwrap().len() == 2);
}
