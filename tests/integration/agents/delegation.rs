//! Work that teams, agents and scripts hand to an agent.

use super::{answer, hub, last_message, messages};
use crate::support::*;

const TEAM: &str = r#"
agent "lead" { tools = { "mail" }, flows = { "go" } }
agent "clerk" { tools = { "open" } }
agent "outsider" { tools = { "*" } }
team "ops" { lead = "lead", members = { "clerk" }, instructions = "Work together." }
flow "go" { description = "d", params = { n = t.integer() }, run = function(args) return args.n + 1 end }
"#;

/// A prompt that makes the model send mail. An agent that gets it calls `open`, and a flow gets `n = 1`.
fn mail_to(recipient: &str) -> String {
    format!("mail({})", json!({ "to": recipient, "message": "open({})", "args": { "n": 1 } }))
}

#[test]
fn a_delegate_works_for_the_same_caller_with_its_own_allowlist() {
    let model = MockModel::start();
    assert_eq!(answer(&hub(&model, TEAM), "--team ops --as ana", &mail_to("clerk")), "got: got: open to ana");
    assert_eq!(model.tools(0), ["agent__clerk", "flow__go", "mail"]);
    assert_eq!(model.tools(1), ["agent__lead", "open"]);
}

#[test]
fn the_lead_gets_the_teams_instructions() {
    let model = MockModel::start();
    answer(&hub(&model, TEAM), "--team ops", "hi");
    assert_snapshot!(text(&model.requests()[0]["messages"][0]["content"]), @"Work together.");
}

#[test]
fn mail_to_a_flow_runs_it() {
    assert_eq!(answer(&hub(&MockModel::start(), TEAM), "--team ops", &mail_to("go")), "got: 2");
}

#[test]
fn mail_to_an_agent_outside_the_team_is_denied() {
    assert_snapshot!(answer(&hub(&MockModel::start(), TEAM), "--team ops", &mail_to("outsider")), @r#"
    got: denied: agent "lead" does not list "outsider"
      --> tools/more.lua:2
      help: to allow it, add "outsider" to the agent's `agents`
    "#);
}

#[test]
fn a_lead_that_is_asked_alone_cannot_mail_its_team() {
    assert_snapshot!(answer(&hub(&MockModel::start(), TEAM), "--agent lead", &mail_to("clerk")), @r#"
    got: denied: agent "lead" does not list "clerk"
      --> tools/more.lua:2
      help: to allow it, add "clerk" to the agent's `agents`
    "#);
}

#[test]
fn only_an_agent_can_send_mail() {
    assert_snapshot!(hub(&MockModel::start(), TEAM).run("call mail to=clerk message=hi"), @r#"
    exit code: 3
    --- stderr
    error: "mail" can be called only by an agent
      help: at the shell, add `--agent NAME`
    "#);
}

#[test]
fn an_agent_that_delegates_to_itself_stops_at_the_limit() {
    let model = MockModel::with(|request| match last_message(request) {
        last if last["role"] == "tool" => text(&last["content"]).into(),
        _ => r#"agent__echo({"prompt":"again"})"#.into(),
    });
    let hub = hub(&model, "agent 'echo' { agents = { 'echo' } }");
    assert_snapshot!(answer(&hub, "--agent echo", "go"), @r"
    error: work was delegated more than 4 times
      help: to allow more, raise the hub's `limits.delegation`
    ");
}

/// Its first answer has the wrong type, and its second is right but wrapped in prose.
fn model_that_needs_correcting() -> MockModel {
    MockModel::with(|request| match messages(request).len() {
        2 => r#"{"n": "many"}"#.into(),
        _ => "Here:\n```json\n{\"n\": 14}\n```".into(),
    })
}

const ASK_CLERK: &str = "ctx.ask('clerk', 'How many?', { returns = { n = t.integer() } }).n";

#[test]
fn a_lua_script_gets_a_typed_answer() {
    let hub = hub(&model_that_needs_correcting(), "agent 'clerk' {}");
    hub.write("tools/count.lua", &tool("count", "uses = { agents = { 'clerk' } },", ASK_CLERK));
    assert_eq!(hub.ok("call count"), "14");
}

#[test]
fn a_rhai_script_gets_a_typed_answer() {
    let script = r#"tool("count", #{
        description: "d",
        uses: #{ agents: ["clerk"] },
        run: |args, ctx| ctx.ask("clerk", "?", #{ returns: #{ n: t::integer() } }).n,
    });"#;
    let hub = hub(&model_that_needs_correcting(), "agent 'clerk' {}");
    hub.write("tools/count.rhai", script);
    assert_eq!(hub.ok("call count"), "14");
}

#[test]
fn a_script_can_ask_only_an_agent_that_it_lists_in_uses() {
    let hub = hub(&MockModel::start(), "agent 'clerk' {}");
    hub.write("tools/count.lua", &tool("count", "uses = { tools = { '*' } },", ASK_CLERK));
    assert_snapshot!(hub.run("call count"), @r#"
    exit code: 3
    --- stderr
    error: "clerk" is not in `uses.agents`
      --> tools/count.lua:1
      help: to allow it, add `uses = { agents = { "clerk" } }`
    "#);
}
