//! The record of tokens, and the daily budget. Each reply of the mock model takes 10 tokens in and 2 out.

use axum::response::IntoResponse;

use super::{answer, hub};
use crate::support::*;

const SCRIPT: &str = r#"
agent "lead" { tools = { "open" }, agents = { "helper" } }
agent "helper" { model = "openai/small" }
flow "report" {
  description = "d",
  uses = { agents = { "helper" } },
  run = function(_, job) return job.step("ask", function(ctx) return ctx.ask("helper", "hi") end) end,
}
"#;

fn with_budget(hub: TestHub, tokens: u32) -> TestHub {
    hub.write("hub.lua", &format!("hub 'desk' {{ limits = {{ tokens_per_day = {tokens} }} }}"));
    hub
}

fn total(name: &str, replies: u32) -> Value {
    json!({ "name": name, "input_tokens": replies * 10, "output_tokens": replies * 2 })
}

#[test]
fn usage_covers_delegates_and_flows() {
    let hub = hub(&MockModel::start(), SCRIPT);
    answer(&hub, "--agent lead --as ana", r#"agent__helper({"prompt":"hi"})"#);
    hub.ok("flow report --as ben");
    assert_eq!(hub.json("usage"), json!([total("ana", 3), total("ben", 1)]));
    assert_eq!(hub.json("usage --by agent"), json!([total("helper", 2), total("lead", 2)]));
    assert_eq!(hub.json("usage --by model --since 1h"), json!([total("openai/mock", 2), total("openai/small", 2)]));
    assert_eq!(hub.json("usage --since 2999-01-01"), json!([]));
}

#[test]
fn a_caller_past_the_budget_is_refused_before_any_model_is_asked() {
    let model = MockModel::start();
    let hub = with_budget(hub(&model, SCRIPT), 12);
    answer(&hub, "--as ana", "hi");
    assert_snapshot!(hub.run("ask hi --as ana --conversation c"), @r"
    exit code: 3
    --- stderr
    error: ana has used 12 tokens today, and the budget is 12
      help: it starts again at midnight UTC; to allow more, raise the hub's `limits.tokens_per_day`
    ");
    hub.run("flow report --as ana").assert_stderr_contains("the budget is 12");
    assert_eq!(model.requests().len(), 1);
    assert_eq!(hub.json("conversations --as ana"), json!([]));

    answer(&hub, "--as ben", "hi");
    hub.execute("UPDATE token_usage SET time = time - 86400000");
    answer(&hub, "--as ana", "hi");
}

#[test]
fn the_budget_ends_a_loop_before_its_next_call() {
    let model = MockModel::with(|_| "open({})".into());
    let hub = with_budget(hub(&model, SCRIPT), 30);
    hub.ask("", "hi").assert_exit_code(3);
    assert_eq!(model.requests().len(), 3);
    assert_eq!(hub.json("audit --tool open").as_array().unwrap().len(), 2);
}

#[test]
fn a_reply_without_a_report_is_estimated() {
    let chunk = json!({ "choices": [{ "delta": { "content": "x".repeat(400) } }] });
    let provider = MockServer::start(move |_, _| format!("data: {chunk}\n\n").into_response());
    let hub = TestHub::new(&[]).with_env("OPENAI_BASE_URL", &provider.url);
    hub.ask("--model openai/m", "hi").assert_exit_code(1);
    assert_eq!(hub.json("usage")[0]["output_tokens"], 100);
}

#[test]
fn restoring_a_backup_gives_no_tokens_back() {
    let hub = hub(&MockModel::start(), SCRIPT);
    answer(&hub, "", "hi");
    hub.ok("backup ../saved.db");
    answer(&hub, "", "hi");
    hub.ok("restore ../saved.db");
    assert_eq!(hub.json("usage"), json!([total("local", 2)]));
}
