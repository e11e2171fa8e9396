//! Undoing the finished steps of a run that fails or is cancelled.

use super::{hub_with_flow, last_run, on_last_run, start_waiting_run, trace, wait_for_trace};
use crate::support::*;

const UNDOABLE_STEP_THEN_WAITS: &str = r#"
    job.step("a", marks "a", { undo = marks "undo-a" })
    job.approve("go", { by = "p" })
    job.step("b", wait_for_go)"#;

#[test]
fn a_failure_lets_running_steps_finish_and_then_undoes_steps_in_reverse_order() {
    let hub = hub_with_flow(
        r#"local function undo(ctx, value) mark(ctx, "undo-" .. value) end
        job.step("a", marks "a", { undo = undo })
        job.map("m", { "fails", "slow", "never" }, function(ctx, item)
          if item == "fails" then error "broken" end
          ctx.sleep "100ms"
          return mark(ctx, item)
        end, { limit = 2, undo = undo })"#,
    );
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("step \"m/1\": broken");
    assert_eq!(trace(&hub), "a slow undo-slow undo-a");
}

#[test]
fn a_run_that_was_undone_cannot_be_resumed() {
    let hub = hub_with_flow(
        r#"job.step("a", marks "a", { undo = marks "undo-a" })
        job.step("b", function() error "broken" end)"#,
    );
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("step \"b\": broken");
    assert_snapshot!(on_last_run(&hub, "resume"), @r#"
    exit code: 1
    --- stderr
    error: run [id] cannot be resumed, because "a" was undone when the run failed
      help: start a new run with `hubrun flow f`
    "#);
    assert_eq!(trace(&hub), "a undo-a");
}

#[test]
fn a_failure_after_the_pivot_undoes_nothing_before_it_and_can_be_resumed() {
    let hub = hub_with_flow(
        r#"job.step("a", marks "a", { undo = marks "undo-a" })
        job.step("b", marks "b", { pivot = true })
        job.step("c", function(ctx)
          ctx.exec { "sh", "-c", "test -e go" }
          mark(ctx, "c")
        end)"#,
    );
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("step \"c\": `sh -c test -e go` failed with status 1");
    assert_eq!(trace(&hub), "a b");

    hub.write("go", "");
    on_last_run(&hub, "resume").assert_exit_code(0);
    assert_eq!(trace(&hub), "a b c");
}

#[test]
fn a_pivot_that_fails_undoes_the_steps_before_it() {
    let hub = hub_with_flow(
        r#"job.step("a", marks "a", { undo = marks "undo-a" })
        job.step("b", function() error "broken" end, { pivot = true })"#,
    );
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("step \"b\": broken");
    assert_eq!(trace(&hub), "a undo-a");
}

#[test]
fn cancelling_a_waiting_run_undoes_it_and_withdraws_its_approval() {
    let hub = hub_with_flow(UNDOABLE_STEP_THEN_WAITS);
    start_waiting_run(&hub);
    on_last_run(&hub, "cancel").assert_exit_code(0);
    assert_eq!(trace(&hub), "a undo-a");
    assert_eq!(last_run(&hub)["status"], "cancelled");
    assert_eq!(hub.json("approvals"), json!([]));
}

#[test]
fn cancelling_a_run_that_a_server_is_running_stops_and_undoes_it() {
    let hub = hub_with_flow(UNDOABLE_STEP_THEN_WAITS);
    let _server = Server::start(&hub, "");
    start_waiting_run(&hub);
    hub.approve_all();
    wait_for_trace(&hub, "a waiting");
    on_last_run(&hub, "cancel").assert_exit_code(0);
    assert_eq!(trace(&hub), "a waiting undo-a");
    assert_eq!(last_run(&hub)["status"], "cancelled");
}
