//! Approvals on tools.

use crate::support::*;

const REFUND: &str = r#"tool "refund" { description = "d", params = { amount = t.number() },
  approval = { by = "finance", when = function(args) return args.amount > 500 end },
  run = function(args, ctx) return "paid " .. args.amount .. " #" .. ctx.store.add "paid" end }"#;
const AMOUNT: &str = "params = { amount = t.number() }, uses = { tools = { 'refund' } },";

fn hub(more: &str) -> TestHub {
    let hub = TestHub::new(&[("tools/refund.lua", REFUND), ("tools/more.lua", more)]);
    hub.ok("grant ana finance");
    hub.ok("grant ben finance");
    hub
}

fn held(hub: &TestHub, call: &str) -> String {
    text(&hub.run(&format!("call {call} --json")).assert_exit_code(4).json()["approval"]).to_owned()
}

#[test]
fn a_second_person_approves_and_the_repeated_call_runs_once() {
    let hub = hub("");
    assert_eq!(hub.ok("call refund amount=5 --as ana"), "paid 5 #1");
    let id = held(&hub, "refund amount=900 --as ana");
    assert_eq!(held(&hub, "refund amount=900 --as ana"), id);
    let shown = &hub.json("approvals")[0];
    assert_eq!(
        (&shown["caller"], &shown["tool"], &shown["args"]),
        (&json!("ana"), &json!("refund"), &json!({ "amount": 900 }))
    );

    hub.run(&format!("approve {id} --as ana")).assert_exit_code(3).assert_stderr_contains("another holder");
    hub.run(&format!("approve {id}")).assert_exit_code(3).assert_stderr_contains("local does not have `finance`");
    hub.ok(&format!("approve {id} --as ben --note fine"));
    hub.run(&format!("reject {id} --as ben")).assert_exit_code(3).assert_stderr_contains("the first decision stands");

    held(&hub, "refund amount=901 --as ana");
    held(&hub, "refund amount=900 --as ben");
    assert_eq!(hub.ok("call refund amount=900 --as ana"), "paid 900 #2");
    assert_ne!(held(&hub, "refund amount=900 --as ana"), id);
    assert_eq!(column(&hub.json("audit --tool hubrun:approve"), "outcome"), ["ok", "denied", "denied"]);
}

#[test]
fn the_starter_cannot_approve_remotely_either() {
    let hub = hub("");
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    let answer = server.post("/api/tools/refund", &token, &json!({ "amount": 900 }));
    let id = text(&answer.json()["approval"]).to_owned();
    assert_eq!(answer.status, 202);
    for path in
        [format!("/api/approvals/{id}/approve"), "/api/tools/approve".into(), "/api/tools/hubrun:approve".into()]
    {
        assert_eq!(server.post(&path, &token, &json!({ "id": id })).status, 404);
    }
    assert_eq!(server.post("/api/tools/refund", &token, &json!({ "amount": 900 })).json()["approval"], id);
}

#[test]
fn processes_that_race_to_spend_one_approval_run_the_call_once() {
    let hub = hub("");
    held(&hub, "refund amount=900");
    hub.approve_all();
    let codes = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| hub.run("call refund amount=900").code)).map(|call| call.join().unwrap())
    });
    assert_eq!(codes.iter().filter(|code| **code == Some(0)).count(), 1, "{codes:?}");
    assert_eq!(hub.ok("call refund amount=1"), "paid 1 #2");
}

#[test]
fn an_edit_a_rejection_and_time_each_end_an_approval() {
    let hub = hub(&tool("brief", "approval = { by = 'finance', within = '1ms' },", "1"));
    held(&hub, "refund amount=900");
    hub.approve_all();
    hub.write("tools/refund.lua", &REFUND.replace("paid ", "sent "));
    let id = held(&hub, "refund amount=900");
    hub.ok(&format!("reject {id} --as ben --note wrong-order"));
    hub.run("call refund amount=900").assert_exit_code(3).assert_stderr_contains("rejected by ben: wrong-order");
    hub.run(&format!("approve {} --as ben", held(&hub, "brief"))).assert_exit_code(3).assert_stderr_contains("expired");
}

#[test]
fn with_no_by_the_caller_confirms_and_a_failing_when_holds() {
    let hub = hub(&(tool("own", "approval = true,", "ctx.key")
        + &*tool("slip", "approval = { when = function(args) return args.amuont > 1 end },", "1")));
    let id = held(&hub, "own --as ana");
    hub.run(&format!("approve {id} --as ben")).assert_exit_code(3).assert_stderr_contains("only ana, in person");
    hub.ok(&format!("approve {id} --as ana"));
    assert_eq!(hub.ok("call own --as ana"), id);
    hub.run("call slip").assert_exit_code(4).assert_stderr_contains("`when` of \"slip\" failed");
}

#[test]
fn the_approver_sees_the_arguments_that_reach_the_guarded_definition() {
    let hub = hub(&override_tool("refund", "", "base { amount = args.amount * 100 }"));
    held(&hub, "refund amount=9");
    assert_eq!(hub.json("approvals")[0]["args"], json!({ "amount": 900 }));
    hub.approve_all();
    assert_eq!(hub.ok("call refund amount=9"), "paid 900 #1");
}

#[test]
fn an_override_that_acts_by_itself_needs_the_approval_first_and_needs_it_once() {
    let hub = hub(&override_tool("refund", "", "ctx.store.add 'logged' .. ' ' .. base(args)"));
    held(&hub, "refund amount=900");
    hub.approve_all();
    assert_eq!(hub.ok("call refund amount=900"), "1 paid 900 #1");
}

#[test]
fn a_hold_inside_a_tool_holds_it_unless_it_has_changed_something() {
    let hub = hub(&(tool(
        "outer",
        &format!("{AMOUNT} approval = {{ by = 'finance' }},"),
        "select(2, pcall(ctx.tools.refund, args))",
    ) + &*tool("hasty", AMOUNT, "ctx.store.set('k', 1) or ctx.tools.refund(args)")));
    for _ in ["its own approval", "the refund's"] {
        held(&hub, "outer amount=900");
        hub.approve_all();
    }
    assert_eq!(hub.ok("call outer amount=900"), "paid 900 #1");
    hub.run("call hasty amount=900").assert_exit_code(1).assert_stderr_contains("split the work");
}

#[test]
fn notify_is_told_once_of_each_approval() {
    let params = "params = { event = t.string(), text = t.string(), id = t.string() },";
    let hub = hub(&tool("tell", params, "ctx.log(ctx.caller.name .. ' ' .. args.event)"));
    hub.write("hub.lua", "hub 'desk' { notify = 'tell' }");
    hub.run("call refund amount=900").assert_exit_code(4).assert_stderr_contains("tell: workflow:notify approval");
    assert!(!hub.run("call refund amount=900").stderr.contains("tell:"));
}
