//! `hubrun ask` and `hubrun chat`: what a model is offered, may call and gets to see.

use super::{answer, hub, messages};
use crate::support::*;

const CLERK: &str = "agent 'clerk' { instructions = 'Be brief.', tools = { 'open', 'vault' } }";
const CLERK_FOR_ANA: &str = "--agent clerk --as ana";

#[test]
fn a_model_is_offered_only_what_both_the_agent_and_the_caller_may_use() {
    let model = MockModel::start();
    answer(&hub(&model, CLERK), CLERK_FOR_ANA, "hi");
    assert_eq!(model.tools(0), ["open"]);
}

#[test]
fn the_instructions_are_the_first_message() {
    let model = MockModel::start();
    answer(&hub(&model, CLERK), CLERK_FOR_ANA, "hi");
    assert_eq!(model.requests()[0]["messages"][0], json!({ "role": "system", "content": "Be brief." }));
}

#[test]
fn each_call_in_a_reply_is_checked_on_its_own() {
    let hub = hub(&MockModel::start(), CLERK);
    let result = hub.ask(CLERK_FOR_ANA, "open({}) & vault({}) & other({}) & made_up({}) & open({oops)").json();
    assert_eq!(column(&result["calls"], "outcome"), ["ok", "denied", "denied", "denied", "invalid"]);
    assert_snapshot!(text(&result["text"]).replace(" | ", "\n"), @r#"
    got: open to ana
    denied: "vault" is restricted: ana does not have `finance`
      help: to allow it, run `hubrun grant ana finance`
    denied: agent "clerk" does not list "other"
      --> tools/more.lua:1
      help: to allow it, add "other" to the agent's `tools`
    denied: there is no tool "made_up"
    invalid: wrong arguments for "open": the value takes an object, not "(not JSON: key must be a string at line 1 column 2)"
    The arguments were not valid JSON: key must be a string at line 1 column 2. Call the tool again.
    "#);
}

#[test]
fn a_model_can_call_a_restricted_tool_once_the_caller_has_the_permission() {
    let hub = hub(&MockModel::start(), CLERK);
    assert_eq!(column(&hub.ask(CLERK_FOR_ANA, "vault({})").json()["calls"], "outcome"), ["denied"]);
    hub.ok("grant ana finance");
    assert_eq!(answer(&hub, CLERK_FOR_ANA, "vault({})"), "got: gold");
}

#[test]
fn a_denied_call_is_audited_under_the_agents_request() {
    let hub = hub(&MockModel::start(), CLERK);
    answer(&hub, CLERK_FOR_ANA, "made_up({})");
    let row = &hub.json("audit --tool made_up")[0];
    assert_eq!(row["agent"], "clerk");
    assert_eq!(row["outcome"], "denied");
    assert!(!row["parent"].is_null(), "{row}");
    assert_eq!(row["parent"], hub.json("audit --tool agent__clerk")[0]["id"]);
}

#[test]
fn token_usage_is_summed_over_the_turns_and_audited() {
    let hub = hub(&MockModel::start(), CLERK);
    let result = hub.ask(CLERK_FOR_ANA, "open({})").json();
    assert_eq!(result["usage"], json!({ "input_tokens": 20, "output_tokens": 4 }));
    assert_eq!(hub.json("audit --tool hubrun:usage")[0]["args"]["input_tokens"], 20);
}

#[test]
fn the_default_agent_has_its_callers_tools_except_bash() {
    for settings in ["", "agent = 'main'"] {
        let model = MockModel::start();
        let hub = hub(&model, "agent 'main' {}");
        hub.write("hub.lua", &format!("hub 'desk' {{ {settings} }}"));
        hub.ok("grant local shell");
        let result = hub.ask("", r#"open({}) & bash({"command":"true"})"#).json();
        assert_eq!(column(&result["calls"], "outcome"), ["ok", "denied"], "{settings}");
        let offered = model.tools(0);
        assert!(offered.contains(&"read_file".into()), "{offered:?}");
        assert!(!offered.contains(&"bash".into()), "{offered:?}");
    }
}

#[test]
fn an_agent_cannot_be_called_as_a_tool_at_the_shell() {
    let [ordinary, default] = ["", "agent = 'main'"].map(|settings| {
        let hub = hub(&MockModel::start(), "agent 'main' {}");
        hub.write("hub.lua", &format!("hub 'desk' {{ {settings} }}"));
        hub.run("call agent__main prompt=hi").to_string()
    });
    assert_eq!(ordinary, default);
    assert_snapshot!(default, @r#"
    exit code: 3
    --- stderr
    error: "main" is an agent, not a tool
      help: to ask an agent, use `hubrun ask`
    "#);
}

#[test]
fn the_calls_in_one_reply_run_in_parallel() {
    // Neither call returns until the other has started.
    let script = r#"tool "meet" { description = "d", run = function(_, ctx)
      ctx.store.add "n"
      while ctx.store.get "n" < 2 do ctx.sleep "10ms" end
      return "met"
    end }"#;
    let hub = hub(&MockModel::start(), script);
    assert_eq!(answer(&hub, "", "meet({}) & meet({})"), "got: met | met");
}

#[test]
fn a_model_sees_a_tools_error_as_text() {
    let hub = hub(&MockModel::start(), &tool("fails", "", "error 'out of lamps'"));
    assert_snapshot!(answer(&hub, "", "fails({})"), @r"
    got: error: out of lamps
      --> tools/more.lua:1
    ");
}

#[test]
fn a_model_never_sees_a_secret() {
    let model = MockModel::start();
    let script = tool("leaks", "uses = { secrets = { 'PIN' } },", "ctx.secrets.PIN");
    let hub = hub(&model, &script).with_env("PIN", "s3cret-pin");
    assert_eq!(answer(&hub, "", "leaks({})"), "got: [secret]");
    assert!(!json!(model.requests()).to_string().contains("s3cret"));
}

#[test]
fn a_model_sees_only_the_start_of_a_large_result() {
    let hub = hub(&MockModel::start(), &tool("huge", "", "('x'):rep(1000000)"));
    let seen = answer(&hub, "", "huge({})");
    assert!(seen.len() < 1_000_000, "{} bytes", seen.len());
    assert_snapshot!(seen.trim_start_matches("got: ").trim_start_matches('x').trim(), @"… [cut: 1000000 bytes in all]");
}

#[test]
fn a_model_is_told_that_a_call_waits_for_approval_and_its_other_calls_run() {
    let hub = hub(&MockModel::start(), &tool("held", "approval = true,", "1"));
    let result = hub.ask("", "held({}) & open({})").assert_exit_code(0).json();
    let approvals = hub.json("approvals");
    let id = text(&approvals[0]["id"]);
    assert_eq!(result["calls"][0]["approval"], id);
    assert_snapshot!(text(&result["text"]).replace(id, "[id]").replace(" | ", "\n"), @r#"
    got: held: "held" waits for approval [id] by you, in person
      help: `hubrun approve [id]` approves it; then repeat this call with the same arguments
    open to local
    "#);
}

#[test]
fn an_agent_stops_at_max_turns() {
    let model = MockModel::with(|_| "open({})".into());
    let hub = hub(&model, "agent 'a' { tools = { 'open' }, max_turns = 3 }");
    assert_snapshot!(hub.ask("--agent a", "go"), @r#"
    exit code: 1
    --- stdout
    {"outcome":"error","value":null,"error":"the agent had no answer after 3 turns\n  help: to allow more, raise the agent's `max_turns`","approval":null}
    --- stderr
    · open {}
    · open {}
    error: the agent had no answer after 3 turns
      help: to allow more, raise the agent's `max_turns`
    "#);
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn chat_keeps_the_conversation_until_slash_new() {
    let model = MockModel::with(|request| format!("message {}", messages(request).len()));
    let hub = hub(&model, "");
    let output = CommandOutput::at_terminal(hub.command("chat"), "one\ntwo\n/new\nthree\n/exit\n");
    assert_eq!(output.assert_exit_code(0).stdout, "message 2\nmessage 4\nmessage 2\n");
}
