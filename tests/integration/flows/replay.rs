//! The rules that make a flow safe to replay, and the code that a replay runs.

use std::fs;

use super::{approve_as_ben, hub_with_flow, start_waiting_run};
use crate::support::*;

/// After its approval, the flow returns the value of the module `m` and the result of the tool `x`.
fn hub_with_a_module_and_a_tool() -> TestHub {
    let hub = hub_with_flow(
        r#"job.approve("go", { by = "p" })
        return require "m" .. job.step("s", function(ctx) return ctx.tools.x() end)"#,
    );
    hub.write("lib/m.lua", "return 'old module, '");
    hub.write("tools/x.lua", &tool("x", "", "'old tool'"));
    hub
}

fn delete_the_flow_and_its_module(hub: &TestHub) {
    fs::remove_file(hub.path("flows/f.lua")).unwrap();
    fs::remove_file(hub.path("lib/m.lua")).unwrap();
}

#[test]
fn random_numbers_cannot_be_used_outside_a_step() {
    assert_snapshot!(hub_with_flow("return math.random()").run("flow f"), @r"
    exit code: 1
    --- stderr
    run [id]
    error: only a tool's `run` or a flow's step can have effects, read the clock or use random numbers
      --> flows/f.lua:15
      help: in a flow, put this in a `job.step`
    ");
}

#[test]
fn a_steps_context_cannot_be_used_after_the_step() {
    let body = "local kept job.step('a', function(ctx) kept = ctx end) return kept.now()";
    assert_snapshot!(hub_with_flow(body).run("flow f"), @r"
    exit code: 1
    --- stderr
    run [id]
    · a
    ✓ a [duration]
    error: only a tool's `run` or a flow's step can have effects, read the clock or use random numbers
      --> flows/f.lua:15
      help: in a flow, put this in a `job.step`
    ");
}

#[test]
fn a_step_cannot_start_another_step() {
    assert_snapshot!(hub_with_flow("job.step('a', function() job.step('b', print) end)").run("flow f"), @r#"
    exit code: 1
    --- stderr
    run [id]
    · a
    ✗ a [duration]
    error: step "a": a step cannot use `job`
      --> flows/f.lua:15
      help: return a value from the step, and continue in the flow's `run`
    "#);
}

#[test]
fn a_steps_result_must_be_json() {
    let body = "job.step('odd', function() return { print } end)";
    assert_snapshot!(hub_with_flow(body).run("flow f"), @r#"
    exit code: 1
    --- stderr
    run [id]
    · odd
    ✗ odd [duration]
    error: step "odd": JSON cannot represent `result[1]`: it is a function
      --> flows/f.lua:15
    "#);
}

#[test]
fn a_replay_that_differs_from_the_journal_fails_the_run() {
    // The replay after the sleep does not run step "a", so the next step gets a different name.
    let body = r#"
        local name = "x"
        job.step("a", function() name = "y" end)
        job.step(name, function() end)
        job.sleep("nap", "10ms")"#;
    assert_snapshot!(hub_with_flow(body).run("flow f"), @r#"
    exit code: 1
    --- stderr
    run [id]
    · a
    ✓ a [duration]
    · y
    ✓ y [duration]
    error: the replay reached step "x" where the journal has step "y"
      help: a flow's path may depend only on its arguments and on the values that its steps return
    "#);
}

#[test]
fn a_flow_that_runs_too_long_outside_a_step_fails() {
    let hub = hub_with_flow("while true do end");
    hub.write("hub.lua", "hub 'desk' { limits = { timeout = '200ms' } }");
    assert_snapshot!(hub.run("flow f"), @r"
    exit code: 1
    --- stderr
    run [id]
    error: the flow ran for 200ms outside any step
      help: put long work in a `job.step`
    ");
}

#[test]
fn a_flow_that_polls_is_not_replayed_for_each_round() {
    let source = r#"flow "f" { description = "d", run = function(_, job)
      print "from the top"
      for _ = 1, 100 do
        job.step("look", function() end)
        job.sleep("wait", "20ms")
      end
    end }"#;
    let output = TestHub::new(&[("flows/f.lua", source)]).run("flow f").assert_exit_code(0);
    let replays = output.stderr.matches("from the top").count();
    assert!((1..=20).contains(&replays), "100 rounds took {replays} replays");
}

#[test]
fn a_run_finishes_on_the_code_that_it_started_with() {
    let hub = hub_with_a_module_and_a_tool();
    let run = start_waiting_run(&hub);
    delete_the_flow_and_its_module(&hub);
    hub.write("tools/x.lua", &tool("x", "", "'new tool'"));
    assert_snapshot!(approve_as_ben(&hub, &run["approval"]), @r#"
    exit code: 0
    --- stdout
    approved [id]  "go" of flow "f" (flows/f.lua@[id])
    asked by local on cli, flow "f"
    old module, old tool
    --- stderr
    ✓ go [duration]
    · s
    ✓ s [duration]
    "#);
}

#[test]
fn a_guard_that_is_added_after_a_run_started_applies_to_it() {
    let hub = hub_with_a_module_and_a_tool();
    let run = start_waiting_run(&hub);
    delete_the_flow_and_its_module(&hub);
    hub.write("tools/x.lua", &tool("x", "restricted = 'q',", "'new tool'"));
    assert_snapshot!(approve_as_ben(&hub, &run["approval"]), @r#"
    exit code: 1
    --- stdout
    approved [id]  "go" of flow "f" (flows/f.lua@[id])
    asked by local on cli, flow "f"
    --- stderr
    ✓ go [duration]
    · s
    ✗ s [duration]
    error: step "s": "x" is restricted: local does not have `q`
      --> flows/f.lua:16
      help: to allow it, run `hubrun grant local q`
    "#);
}

#[test]
fn runs_of_the_same_code_share_one_stored_copy_of_it() {
    let hub = hub_with_a_module_and_a_tool();
    start_waiting_run(&hub);
    start_waiting_run(&hub);
    hub.approve_all();
    assert_eq!(hub.select("SELECT count(*) FROM pinned WHERE content LIKE '%old module%'"), "1");
}
