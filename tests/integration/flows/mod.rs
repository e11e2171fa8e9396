//! Flows and their runs. Steps show that they ran by adding a word to the file `trace`.

mod api;
mod approvals;
mod children;
mod crashes;
mod latest;
mod queue;
mod recovery;
mod replay;
mod retention;
mod signals;
mod steps;
mod undo;

use crate::support::*;

/// Lua functions that every test's flow can use.
const HELPERS: &str = r#"
local function mark(ctx, word)
  ctx.exec { "sh", "-c", "echo $0 >> trace", word }
  return word
end
-- Returns a step that marks `word`.
local function marks(word)
  return function(ctx) return mark(ctx, word) end
end
-- A step that waits for the file `go`. It also ends when the hub is deleted, so that no shell outlives its test.
local function wait_for_go(ctx)
  mark(ctx, "waiting")
  ctx.exec { "sh", "-c", "until [ -e go ] || [ ! -e hub.lua ]; do sleep 0.02; done" }
end
"#;

/// The source of a Lua flow. `fields` are its other fields.
fn flow(name: &str, fields: &str, body: &str) -> String {
    let uses = "uses = { exec = { 'sh' }, tools = { '*' }, flows = { 'child' } },";
    format!("{HELPERS}flow '{name}' {{ description = 'd', {uses} {fields} run = function(args, job) {body} end }}\n")
}

/// A hub with the flow `f`. It can call the flow `child` and the tool `pay`, which both need an approval from `ben`.
fn hub_with_flow(body: &str) -> TestHub {
    hub_with_flow_fields("", body)
}

fn hub_with_flow_fields(fields: &str, body: &str) -> TestHub {
    let hub = TestHub::new(&[
        ("flows/f.lua", &flow("f", fields, body)),
        ("flows/child.lua", &flow("child", "", "job.approve('go', { by = 'p' }) return 1")),
        ("tools/pay.lua", &tool("pay", "approval = { by = 'p' },", "ctx.store.add 'paid'")),
    ]);
    hub.ok("grant ben p");
    hub
}

/// The words that steps have marked, in order.
pub fn trace(hub: &TestHub) -> String {
    hub.read("trace").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn wait_for_trace(hub: &TestHub, expected: &str) {
    eventually(&format!("the trace is {expected:?}"), || trace(hub) == expected);
}

/// The newest run of `f`.
fn last_run(hub: &TestHub) -> Value {
    hub.json("runs --flow f")[0].clone()
}

/// Runs `hubrun runs COMMAND` on the newest run of `f`.
fn on_last_run(hub: &TestHub, command: &str) -> CommandOutput {
    hub.run(&format!("runs {command} {}", text(&last_run(hub)["id"])))
}

/// Starts `f`, which must stop to wait, and returns the run.
#[track_caller]
fn start_waiting_run(hub: &TestHub) -> Value {
    let run = hub.run("flow f --json").assert_exit_code(4).json();
    assert_eq!(run["status"], "waiting");
    run
}

fn approve_as_ben(hub: &TestHub, approval_id: &Value) -> CommandOutput {
    hub.run(&format!("approve {} --as ben", text(approval_id)))
}
