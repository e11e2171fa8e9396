//! Approvals on tools.

use crate::support::*;

const REFUND: &str = r#"tool "refund" { description = "d", params = { amount = t.number() },
  approval = { by = "finance", when = function(args) return args.amount > 500 end },
  run = function(args, ctx) return "paid " .. args.amount .. " #" .. ctx.store.add "paid" end }"#;
const AMOUNT: &str = "params = { amount = t.number() }, uses = { tools = { 'refund' } },";

fn desk(more: &str) -> Desk {
    let desk = Desk::new(&[("tools/refund.lua", REFUND), ("tools/more.lua", more)]);
    desk.ok("grant ana finance");
    desk.ok("grant ben finance");
    desk
}

fn held(desk: &Desk, call: &str) -> String {
    text(&desk.run(&format!("call {call} --json")).exits(4).json()["approval"]).to_owned()
}

#[test]
fn a_second_person_approves_and_the_repeated_call_runs_once() {
    let desk = desk("");
    assert_eq!(desk.ok("call refund amount=5 --as ana"), "paid 5 #1");
    let id = held(&desk, "refund amount=900 --as ana");
    assert_eq!(held(&desk, "refund amount=900 --as ana"), id);
    let shown = &desk.json("approvals")[0];
    assert_eq!(
        (&shown["caller"], &shown["tool"], &shown["args"]),
        (&json!("ana"), &json!("refund"), &json!({ "amount": 900 }))
    );

    desk.run(&format!("approve {id} --as ana")).exits(3).says("another holder");
    desk.run(&format!("approve {id}")).exits(3).says("local does not hold `finance`");
    desk.ok(&format!("approve {id} --as ben --note fine"));
    desk.run(&format!("reject {id} --as ben")).exits(3).says("the first decision stands");

    held(&desk, "refund amount=901 --as ana");
    held(&desk, "refund amount=900 --as ben");
    assert_eq!(desk.ok("call refund amount=900 --as ana"), "paid 900 #2");
    assert_ne!(held(&desk, "refund amount=900 --as ana"), id);
    assert_eq!(column(&desk.json("audit --tool hubrun:approve"), "outcome"), ["ok", "denied", "denied"]);
}

#[test]
fn the_starter_cannot_approve_remotely_either() {
    let desk = desk("");
    let (server, token) = (Server::start(&desk, ""), desk.ok("token create ana"));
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
    let desk = desk("");
    held(&desk, "refund amount=900");
    desk.approve_all();
    let codes = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| desk.run("call refund amount=900").code)).map(|call| call.join().unwrap())
    });
    assert_eq!(codes.iter().filter(|code| **code == Some(0)).count(), 1, "{codes:?}");
    assert_eq!(desk.ok("call refund amount=1"), "paid 1 #2");
}

#[test]
fn an_edit_a_rejection_and_time_each_end_an_approval() {
    let desk = desk(&tool("brief", "approval = { by = 'finance', within = '1ms' },", "1"));
    held(&desk, "refund amount=900");
    desk.approve_all();
    desk.write("tools/refund.lua", &REFUND.replace("paid ", "sent "));
    let id = held(&desk, "refund amount=900");
    desk.ok(&format!("reject {id} --as ben --note wrong-order"));
    desk.run("call refund amount=900").exits(3).says("rejected by ben: wrong-order");
    desk.run(&format!("approve {} --as ben", held(&desk, "brief"))).exits(3).says("expired");
}

#[test]
fn with_no_by_the_caller_confirms_and_a_failing_when_holds() {
    let desk = desk(
        &(tool("own", "approval = true,", "ctx.key")
            + &*tool("slip", "approval = { when = function(args) return args.amuont > 1 end },", "1")),
    );
    let id = held(&desk, "own --as ana");
    desk.run(&format!("approve {id} --as ben")).exits(3).says("only ana, in person");
    desk.ok(&format!("approve {id} --as ana"));
    assert_eq!(desk.ok("call own --as ana"), id);
    desk.run("call slip").exits(4).says("`when` of \"slip\" failed");
}

#[test]
fn the_approver_sees_the_arguments_that_reach_the_guarded_definition() {
    let desk = desk(&wrapper("refund", "", "base { amount = args.amount * 100 }"));
    held(&desk, "refund amount=9");
    assert_eq!(desk.json("approvals")[0]["args"], json!({ "amount": 900 }));
    desk.approve_all();
    assert_eq!(desk.ok("call refund amount=9"), "paid 900 #1");
}

#[test]
fn an_override_that_acts_by_itself_needs_the_approval_first_and_needs_it_once() {
    let desk = desk(&wrapper("refund", "", "ctx.store.add 'logged' .. ' ' .. base(args)"));
    held(&desk, "refund amount=900");
    desk.approve_all();
    assert_eq!(desk.ok("call refund amount=900"), "1 paid 900 #1");
}

#[test]
fn a_hold_inside_a_tool_holds_it_unless_it_has_changed_something() {
    let desk = desk(
        &(tool(
            "outer",
            &format!("{AMOUNT} approval = {{ by = 'finance' }},"),
            "select(2, pcall(ctx.tools.refund, args))",
        ) + &*tool("hasty", AMOUNT, "ctx.store.set('k', 1) or ctx.tools.refund(args)")),
    );
    for _ in ["its own approval", "the refund's"] {
        held(&desk, "outer amount=900");
        desk.approve_all();
    }
    assert_eq!(desk.ok("call outer amount=900"), "paid 900 #1");
    desk.run("call hasty amount=900").exits(1).says("split the work");
}

#[test]
fn notify_is_told_once_of_each_approval() {
    let params = "params = { event = t.string(), text = t.string(), id = t.string() },";
    let desk = desk(&tool("tell", params, "ctx.log(ctx.caller.name .. ' ' .. args.event)"));
    desk.write("hub.lua", "hub 'desk' { notify = 'tell' }");
    desk.run("call refund amount=900").exits(4).says("tell: workflow:notify approval");
    assert!(!desk.run("call refund amount=900").stderr.contains("tell:"));
}
