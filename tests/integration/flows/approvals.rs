//! Runs that wait for an approval, and what the approver is shown.

use super::{approve_as_ben, hub_with_flow, last_run, on_last_run, start_waiting_run, trace};
use crate::support::*;

const APPROVAL_BETWEEN_STEPS: &str = r#"
    job.step("a", marks "a")
    local approval = job.approve("ship", { show = { version = "v1" } })
    job.step("b", marks "b")
    return approval.by"#;

const TWO_APPROVALS: &str = r#"
    job.approve("a", { show = { first = "one\ntwo" } })
    job.approve("b", { show = { second = 2 } })"#;
const FIRST_SHOWN: &str = "  first:\n    | one\n    | two\n";
const SECOND_SHOWN: &str = "  second: 2\n";

#[test]
fn approving_at_the_terminal_resumes_the_run() {
    let hub = hub_with_flow(APPROVAL_BETWEEN_STEPS);
    let output = CommandOutput::at_terminal(hub.command("flow f"), "y\n")
        .assert_exit_code(0)
        .assert_stderr_contains("✓ a")
        .assert_stderr_contains("version: v1")
        .assert_stderr_contains("Approve? [y/N]");
    assert_eq!(output.stdout, "local\n");
    assert_eq!(trace(&hub), "a b");
}

#[test]
fn an_empty_answer_at_the_terminal_rejects_and_fails_the_run() {
    let hub = hub_with_flow(APPROVAL_BETWEEN_STEPS);
    CommandOutput::at_terminal(hub.command("flow f"), "\n")
        .assert_exit_code(1)
        .assert_stderr_contains("was rejected by local");
    assert_eq!(trace(&hub), "a");
}

#[test]
fn without_a_terminal_the_run_waits_and_names_its_approval() {
    let hub = hub_with_flow(APPROVAL_BETWEEN_STEPS);
    let run = start_waiting_run(&hub);
    assert_eq!(trace(&hub), "a");
    assert_eq!(column(&hub.json("approvals"), "id"), [text(&run["approval"])]);
}

#[test]
fn a_decision_does_not_apply_to_later_runs() {
    let hub = hub_with_flow(APPROVAL_BETWEEN_STEPS);
    CommandOutput::at_terminal(hub.command("flow f"), "y\n").assert_exit_code(0);
    CommandOutput::at_terminal(hub.command("flow f"), "\n")
        .assert_exit_code(1)
        .assert_stderr_contains("was rejected by local");
    start_waiting_run(&hub);
    assert_eq!(trace(&hub), "a b a a");
}

#[test]
fn a_run_waits_for_the_approvals_of_all_its_parallel_steps() {
    let hub = hub_with_flow(
        r#"local function pay(ctx) return ctx.tools.pay() end
        local paid = job.parallel("p", { a = pay, b = pay })
        return paid.a + paid.b"#,
    );
    start_waiting_run(&hub);
    let approvals = hub.json("approvals");
    assert_eq!(approvals.as_array().unwrap().len(), 2);
    approve_as_ben(&hub, &approvals[1]["id"]).assert_exit_code(0);
    assert_eq!(last_run(&hub)["status"], "waiting");

    let _server = Server::start(&hub, "");
    let message = format!("The running server will resume run {}.", text(&last_run(&hub)["id"]));
    approve_as_ben(&hub, &approvals[0]["id"]).assert_exit_code(0).assert_stderr_contains(&message);
    eventually("the run is done", || last_run(&hub)["value"] == 3);
}

#[test]
fn an_approval_covers_only_the_value_that_was_shown() {
    // The finished step does not run in a replay, so the replay shows a different value.
    let hub = hub_with_flow(
        r#"local target = "production"
        job.step("pick", function() target = "staging" end)
        job.approve("go", { by = "p", show = target })"#,
    );
    start_waiting_run(&hub);
    assert_eq!(column(&hub.json("approvals"), "args"), ["staging"]);
    hub.approve_all();
    assert_eq!(column(&hub.json("approvals"), "args"), ["production"]);
    hub.approve_all();
    assert_eq!(last_run(&hub)["status"], "done");
}

#[test]
fn a_tool_that_is_deleted_while_a_run_waits_keeps_its_guard() {
    let hub = hub_with_flow(
        r#"job.approve("go", { by = "p" })
        job.step("b", function(ctx) ctx.tools.pay() end)"#,
    );
    // An override without a guard is all that remains of the tool.
    hub.write("tools/more.lua", "override 'pay' { description = 'x' }");
    start_waiting_run(&hub);
    std::fs::remove_file(hub.path("tools/pay.lua")).unwrap();
    hub.approve_all();
    assert_eq!(column(&hub.json("approvals"), "tool"), ["pay"]);
}

#[test]
fn a_dry_run_prints_what_each_approver_would_be_shown() {
    hub_with_flow(TWO_APPROVALS)
        .run("flow f --dry-run")
        .assert_exit_code(0)
        .assert_stderr_contains(FIRST_SHOWN)
        .assert_stderr_contains(SECOND_SHOWN);
}

#[test]
fn every_command_that_leaves_a_run_waiting_prints_what_the_approver_is_shown() {
    let hub = hub_with_flow(TWO_APPROVALS);
    hub.run("call flow__f").assert_exit_code(4).assert_stderr_contains(FIRST_SHOWN);
    hub.run("flow f --json").assert_exit_code(4).assert_stderr_contains(FIRST_SHOWN);
    on_last_run(&hub, "resume").assert_exit_code(4).assert_stderr_contains(FIRST_SHOWN);
    on_last_run(&hub, "show").assert_exit_code(0).assert_stderr_contains(FIRST_SHOWN);
    let approve = format!("approve {}", text(&last_run(&hub)["approval"]));
    hub.run(&approve).assert_exit_code(0).assert_stderr_contains(SECOND_SHOWN);
}

#[test]
fn an_mcp_client_follows_a_waiting_run_with_run_status() {
    let hub = hub_with_flow("job.approve('go', { by = 'p' }) return 'shipped'");
    let mut client = McpClient::new(&hub, "--as ana");
    let started = client.call("flow__f", json!({}));
    assert_eq!(started["result"]["isError"], false);
    let run = &started["result"]["structuredContent"];
    assert_eq!(run["status"], "waiting");

    hub.approve_all();
    let status = client.call("run_status", json!({ "id": run["id"] }));
    assert_eq!(status["result"]["structuredContent"]["value"], "shipped");
}
