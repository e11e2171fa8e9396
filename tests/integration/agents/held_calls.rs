//! A conversation goes on when an approval that it waits for is decided.

use rustix::process::Signal;

use super::answer;
use crate::support::*;

const SCRIPT: &str = r#"
tool "refund" {
  description = "d",
  params = { amount = t.integer(), pin = t.string():secret():optional() },
  approval = { by = "finance" },
  run = function(args) return "refunded " .. args.amount .. (args.pin == "007" and " with the pin" or "") end,
}
flow "reorder" {
  description = "d",
  run = function(_, job)
    job.approve("order", { by = "finance" })
    return "ordered"
  end,
}
agent "lead" { agents = { "clerk" } }
agent "clerk" { tools = { "open", "refund" }, flows = { "reorder" } }
"#;
const ANA: &str = "--conversation c --as ana --agent clerk";
const OPEN_AND_REFUND: &str = r#"open({}) & refund({"amount":5,"pin":"007"})"#;

fn hub() -> TestHub {
    let hub = super::hub(&MockModel::start(), SCRIPT);
    hub.ok("grant ben finance");
    hub
}

fn pending_approval(hub: &TestHub) -> String {
    text(&hub.json("approvals")[0]["id"]).to_owned()
}

fn last_text(hub: &TestHub) -> String {
    column(&hub.json("conversations show c --as ana")["messages"], "text").pop().unwrap()
}

fn successful_calls(hub: &TestHub, tool: &str) -> usize {
    hub.json(&format!("audit --tool {tool} --outcome ok")).as_array().unwrap().len()
}

#[test]
fn approving_makes_only_the_held_call_and_shows_the_approver_nothing() {
    let hub = hub();
    let asked =
        hub.ask(ANA, OPEN_AND_REFUND).assert_exit_code(0).assert_stderr_contains("the hub then makes this call");
    assert_contains(&asked.stdout, "do not repeat the call");
    let id = pending_approval(&hub);
    assert_eq!(hub.json("conversations show c --as ana")["waits_for"], json!([id]));
    let approved = hub.run(&format!("approve {id} --as ben")).assert_exit_code(0);
    assert!(!format!("{approved:?}").contains("refunded"), "{approved:?}");
    assert_eq!(last_text(&hub), "got: refunded 5 with the pin");
    assert_eq!(["open", "refund"].map(|tool| successful_calls(&hub, tool)), [1, 1]);
    let conversation = hub.json("conversations show c --as ana");
    assert_eq!(conversation["waits_for"], json!([]));
    assert_eq!(conversation["messages"][4]["calls"][0]["args"]["pin"], "[secret]");
}

#[test]
fn a_server_goes_on_after_it_was_killed() {
    let hub = hub();
    let mut first = Server::start(&hub, "");
    first
        .sign_in(&hub, "ana")
        .post("/chat", &format!("conversation=c&to=clerk&prompt={}", OPEN_AND_REFUND.replace('&', "%26")));
    first.process.signal(Signal::KILL);
    first.process.wait();
    let second = Server::start(&hub, "");
    let ben = second.sign_in(&hub, "ben");
    let _third = Server::start(&hub, "");
    ben.post(&format!("/approvals/{}", pending_approval(&hub)), "action=approve");
    eventually("the conversation has gone on", || last_text(&hub) == "got: refunded 5 with the pin");
    assert_eq!(["open", "refund"].map(|tool| successful_calls(&hub, tool)), [1, 1]);
    assert_eq!(hub.json("approvals"), json!([]));
}

#[test]
fn a_crash_at_any_write_never_makes_the_call_twice() {
    for crash_at in 1.. {
        let hub = hub();
        answer(&hub, ANA, OPEN_AND_REFUND);
        let approve = format!("approve {} --as ben", pending_approval(&hub));
        let has_ended =
            CommandOutput::of(hub.command(&approve).env("HUBRUN_CRASH_AT", crash_at.to_string())).code.is_some();
        hub.run(&approve);
        assert_eq!(answer(&hub, ANA, "well?"), "well?");
        let conversation = hub.json("conversations show c --as ana");
        let is_in_doubt = conversation.to_string().contains("was already called with this approval");
        let refunds = successful_calls(&hub, "refund");
        assert!(refunds == 1 || (refunds == 0 && is_in_doubt), "{refunds} at {crash_at}: {conversation}");
        assert_eq!((hub.json("approvals"), &conversation["waits_for"]), (json!([]), &json!([])));
        if has_ended {
            return assert!(crash_at > 10);
        }
    }
}

#[test]
fn the_model_is_told_of_a_rejection_or_an_expiry() {
    let hub = hub();
    answer(&hub, ANA, OPEN_AND_REFUND);
    hub.ok(&format!("reject {} --as ben --note Duplicate", pending_approval(&hub)));
    assert_eq!(last_text(&hub), "got: denied: \"refund\" was rejected by ben: Duplicate");

    answer(&hub, ANA, OPEN_AND_REFUND);
    hub.execute("UPDATE approvals SET expires = 1");
    let _server = Server::start(&hub, "");
    eventually("the model is told", || last_text(&hub) == "got: denied: the approval of \"refund\" expired");
    assert_eq!((successful_calls(&hub, "refund"), hub.json("approvals")), (0, json!([])));
}

#[test]
fn the_call_is_made_once_and_as_its_agent_whatever_was_said_since() {
    let hub = hub();
    answer(&hub, ANA, OPEN_AND_REFUND);
    answer(&hub, ANA, OPEN_AND_REFUND);
    answer(&hub, "--conversation c --as ana --agent lead", "something else");
    hub.approve_all();
    assert_eq!(column(&hub.json("audit --tool refund --outcome ok"), "agent"), ["clerk"]);
    assert_eq!(hub.json("approvals"), json!([]));
    assert_eq!(column(&hub.json("conversations --as ana"), "agent"), ["lead"]);
}

#[test]
fn a_delegates_call_is_made_without_asking_the_delegate_again() {
    let hub = hub();
    let prompt = format!("agent__clerk({})", json!({ "prompt": r#"refund({"amount":5})"# }));
    answer(&hub, "--conversation c --as ana --agent lead", &prompt);
    hub.approve_all();
    assert_eq!(last_text(&hub), "got: refunded 5");
    assert_eq!(column(&hub.json("audit --tool refund --outcome ok"), "agent"), ["clerk"]);
    assert_eq!(hub.json("usage --by agent")[1], json!({ "name": "clerk", "input_tokens": 20, "output_tokens": 4 }));
}

#[test]
fn a_flow_is_followed_to_its_end_and_not_started_again() {
    let hub = hub();
    answer(&hub, ANA, "flow__reorder({})");
    hub.approve_all();
    assert_eq!(last_text(&hub), "got: \"ordered\"");
    assert_eq!(column(&hub.json("runs"), "status"), ["done"]);
}

#[test]
fn a_caller_who_has_lost_the_agent_gets_no_call() {
    let hub = hub();
    answer(&hub, ANA, OPEN_AND_REFUND);
    hub.write("agents/clerk.lua", "agent 'clerk' { restricted = 'staff', tools = { 'refund' } }");
    hub.write("tools/more.lua", SCRIPT.split("agent \"clerk\"").next().unwrap());
    hub.approve_all();
    assert_contains(&last_text(&hub), "the conversation could not go on");
    assert_eq!(successful_calls(&hub, "refund"), 0);
}

#[test]
fn a_deleted_or_restored_conversation_makes_no_call() {
    let hub = hub();
    answer(&hub, ANA, OPEN_AND_REFUND);
    hub.ok("backup ../saved.db");
    hub.ok("conversations delete c --as ana");
    hub.approve_all();
    hub.ok("restore ../saved.db");
    answer(&hub, ANA, "well?");
    assert_eq!(successful_calls(&hub, "refund"), 0);
}

#[test]
fn a_script_that_started_a_run_finishes_only_if_it_can_find_that_run_again() {
    for (guard, expected) in [("approval = { by = 'finance' },", "got: ORDERED"), ("", "the rest of it did not run")] {
        let hub = hub();
        let fields = format!("{guard} uses = {{ flows = {{ 'reorder' }} }},");
        hub.write("tools/wrap.lua", &tool("wrap", &fields, "ctx.invoke('flow__reorder', {}):upper()"));
        answer(&hub, "--conversation c --as ana", "wrap({})");
        hub.approve_all();
        hub.approve_all();
        assert_contains(&last_text(&hub), expected);
        assert_eq!(column(&hub.json("runs"), "status"), ["done"]);
        assert_contains(&answer(&hub, "--conversation c --as ana", "wrap({})"), "held");
    }
}

#[test]
fn a_tool_goes_on_past_a_guarded_call_inside_it() {
    let hub = hub();
    let fields = "approval = { by = 'finance' }, uses = { tools = { 'refund' } },";
    hub.write("tools/wrap.lua", &tool("wrap", fields, "ctx.tools.refund { amount = 5 } .. ', wrapped'"));
    answer(&hub, "--conversation c --as ana", "wrap({})");
    hub.approve_all();
    hub.approve_all();
    assert_eq!(last_text(&hub), "got: refunded 5, wrapped");
    assert_eq!(hub.json("conversations show c --as ana")["waits_for"], json!([]));
}

#[test]
fn a_call_with_two_approvals_waits_for_both_or_for_one_rejection() {
    for (second_decision, expected) in [("approve", "got: refunded 5 with the pin"), ("reject", "was rejected")] {
        let hub = hub();
        hub.write("tools/second.lua", "override 'refund' { approval = { by = 'audit' } }");
        hub.ok("grant ben audit");
        answer(&hub, ANA, OPEN_AND_REFUND);
        let ids = column(&hub.json("approvals"), "id");
        if second_decision == "approve" {
            hub.ok(&format!("approve {} --as ben", ids[0]));
            assert_contains(&last_text(&hub), "held");
        }
        hub.ok(&format!("{second_decision} {} --as ben", ids[1]));
        assert_contains(&last_text(&hub), expected);
        assert_eq!(hub.json("conversations show c --as ana")["waits_for"], json!([]));
    }
}

#[test]
fn a_model_that_asks_again_after_each_expiry_runs_out_of_turns() {
    let model = MockModel::with(|request| {
        let is_held = text(&super::last_message(request)["content"]).starts_with("held");
        if is_held { "It waits.".into() } else { "quick({})".into() }
    });
    let hub = super::hub(
        &model,
        &(tool("quick", "approval = { within = '100ms' },", "1")
            + "agent 'clerk' { tools = { 'quick' }, max_turns = 4 }"),
    );
    answer(&hub, ANA, "hi");
    let _server = Server::start(&hub, "");
    eventually("it gives up", || last_text(&hub).contains("no answer after 4 turns"));
    assert_eq!(hub.json("conversations show c --as ana")["waits_for"], json!([]));
}
