//! Approvals on tools: who decides, what an approval covers, and when it ends.

use crate::support::*;

/// Its result ends with the number of refunds paid so far, which shows how often it ran.
const REFUND: &str = r#"
tool "refund" {
  description = "d",
  params = { amount = t.number() },
  approval = { by = "finance", when = function(args) return args.amount > 500 end },
  run = function(args, ctx) return "paid " .. args.amount .. " #" .. ctx.store.add "paid" end,
}"#;

/// The fields of a tool that passes its arguments to `refund`.
const CALLS_REFUND: &str = "params = { amount = t.number() }, uses = { tools = { 'refund' } },";

/// `ana` and `ben` both have `finance`.
fn refund_hub_with(more_tools: &str) -> TestHub {
    let hub = TestHub::new(&[("tools/refund.lua", REFUND), ("tools/more.lua", more_tools)]);
    hub.ok("grant ana finance");
    hub.ok("grant ben finance");
    hub
}

fn refund_hub() -> TestHub {
    refund_hub_with("")
}

/// Makes a call that must be held, and returns the id of its approval.
#[track_caller]
fn assert_held(hub: &TestHub, call: &str) -> String {
    let result = hub.run(&format!("call {call} --json")).assert_exit_code(4).json();
    text(&result["approval"]).to_owned()
}

#[test]
fn a_call_needs_no_approval_if_when_is_false() {
    assert_eq!(refund_hub().ok("call refund amount=5 --as ana"), "paid 5 #1");
}

#[test]
fn repeating_a_held_call_gives_the_same_approval() {
    let hub = refund_hub();
    let id = assert_held(&hub, "refund amount=900 --as ana");
    assert_eq!(assert_held(&hub, "refund amount=900 --as ana"), id);
}

#[test]
fn a_pending_approval_shows_the_caller_the_tool_and_the_arguments() {
    let hub = refund_hub();
    assert_held(&hub, "refund amount=900 --as ana");
    let approval = &hub.json("approvals")[0];
    assert_eq!(approval["caller"], "ana");
    assert_eq!(approval["tool"], "refund");
    assert_eq!(approval["args"], json!({ "amount": 900 }));
}

#[test]
fn the_requester_cannot_approve_their_own_call() {
    let hub = refund_hub();
    let id = assert_held(&hub, "refund amount=900 --as ana");
    assert_snapshot!(hub.run(&format!("approve {id} --as ana")), @r"
    exit code: 3
    --- stderr
    error: ana requested this, so someone else with `finance` must decide it
    ");
}

#[test]
fn the_approver_needs_the_permission() {
    let hub = refund_hub();
    let id = assert_held(&hub, "refund amount=900 --as ana");
    assert_snapshot!(hub.run(&format!("approve {id}")), @r"
    exit code: 3
    --- stderr
    error: local does not have `finance`
      help: to allow it, run `hubrun grant local finance`
    ");
}

#[test]
fn every_attempt_to_approve_is_audited() {
    let hub = refund_hub();
    let id = assert_held(&hub, "refund amount=900 --as ana");
    hub.run(&format!("approve {id} --as ana"));
    hub.run(&format!("approve {id}"));
    hub.ok(&format!("approve {id} --as ben --note fine"));
    let rows = hub.json("audit --tool hubrun:approve");
    assert_eq!(column(&rows, "caller"), ["ben", "local", "ana"]);
    assert_eq!(column(&rows, "outcome"), ["ok", "denied", "denied"]);
}

#[test]
fn a_decision_cannot_be_changed() {
    let hub = refund_hub();
    let id = assert_held(&hub, "refund amount=900 --as ana");
    hub.ok(&format!("approve {id} --as ben"));
    assert_snapshot!(hub.run(&format!("reject {id} --as ben")), @r"
    exit code: 3
    --- stderr
    error: approval [id] was already approved by ben, and the first decision stands
    ");
    assert_eq!(hub.ok("call refund amount=900 --as ana"), "paid 900 #1");
}

#[test]
fn an_approval_covers_only_the_same_caller_and_arguments() {
    let hub = refund_hub();
    assert_held(&hub, "refund amount=900 --as ana");
    hub.approve_all();
    assert_held(&hub, "refund amount=901 --as ana");
    assert_held(&hub, "refund amount=900 --as ben");
    assert_eq!(hub.ok("call refund amount=900 --as ana"), "paid 900 #1");
}

#[test]
fn an_approval_is_spent_by_one_call() {
    let hub = refund_hub();
    let id = assert_held(&hub, "refund amount=900 --as ana");
    hub.approve_all();
    assert_eq!(hub.ok("call refund amount=900 --as ana"), "paid 900 #1");
    assert_ne!(assert_held(&hub, "refund amount=900 --as ana"), id);
}

#[test]
fn the_api_offers_no_way_to_approve() {
    let hub = refund_hub();
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana");
    let request_refund = || server.post("/api/tools/refund", &token, &json!({ "amount": 900 }));
    let response = request_refund();
    assert_eq!(response.status, 202);
    let id = text(&response.json()["approval"]).to_owned();

    for path in [&format!("/api/approvals/{id}/approve"), "/api/tools/approve", "/api/tools/hubrun:approve"] {
        assert_eq!(server.post(path, &token, &json!({ "id": id })).status, 404, "{path}");
    }
    assert_eq!(request_refund().json()["approval"], id);
}

#[test]
fn only_one_of_several_parallel_calls_spends_an_approval() {
    let hub = refund_hub();
    assert_held(&hub, "refund amount=900");
    hub.approve_all();
    let mut exit_codes: Vec<_> = std::thread::scope(|scope| {
        let calls: Vec<_> = (0..6).map(|_| scope.spawn(|| hub.run("call refund amount=900"))).collect();
        calls.into_iter().map(|call| call.join().unwrap().code.unwrap()).collect()
    });
    exit_codes.sort();
    assert_eq!(exit_codes, [0, 4, 4, 4, 4, 4], "one call runs, and the others are held");
    assert_eq!(hub.ok("call refund amount=1"), "paid 1 #2");
}

#[test]
fn an_edited_tool_needs_a_new_approval() {
    let hub = refund_hub();
    let id = assert_held(&hub, "refund amount=900");
    hub.approve_all();
    hub.write("tools/refund.lua", &REFUND.replace("paid ", "sent "));
    assert_ne!(assert_held(&hub, "refund amount=900"), id);
}

#[test]
fn a_rejected_call_is_denied_with_the_approvers_note() {
    let hub = refund_hub();
    let id = assert_held(&hub, "refund amount=900");
    hub.ok(&format!("reject {id} --as ben --note wrong-order"));
    assert_snapshot!(hub.run("call refund amount=900"), @r#"
    exit code: 3
    --- stderr
    error: "refund" was rejected by ben: wrong-order
    "#);
}

#[test]
fn an_expired_approval_cannot_be_approved() {
    let hub = refund_hub_with(&tool("brief", "approval = { by = 'finance', within = '1ms' },", "1"));
    let id = assert_held(&hub, "brief");
    assert_snapshot!(hub.run(&format!("approve {id} --as ben")), @r"
    exit code: 3
    --- stderr
    error: approval [id] expired at [time]
    ");
}

#[test]
fn without_by_only_the_caller_can_approve() {
    let hub = refund_hub_with(&tool("own", "approval = true,", "ctx.key"));
    let id = assert_held(&hub, "own --as ana");
    assert_snapshot!(hub.run(&format!("approve {id} --as ben")), @r"
    exit code: 3
    --- stderr
    error: only ana, in person, can decide this
      help: at the shell, add `--as ana`
    ");
    hub.ok(&format!("approve {id} --as ana"));
    // The `ctx.key` of an approved call is the approval's id.
    assert_eq!(hub.ok("call own --as ana"), id);
}

#[test]
fn a_call_is_held_if_its_when_function_fails() {
    let hub = refund_hub_with(&tool("typo", "approval = { when = function(args) return args.amuont > 1 end },", "1"));
    let warning = r#"`when` of "typo" failed, so the call needs approval: attempt to compare number with nil"#;
    hub.run("call typo").assert_exit_code(4).assert_stderr_contains(warning);
}

#[test]
fn the_approver_sees_the_arguments_that_an_override_passes_to_base() {
    let hub = refund_hub_with(&override_tool("refund", "", "base { amount = args.amount * 100 }"));
    assert_held(&hub, "refund amount=9");
    assert_eq!(hub.json("approvals")[0]["args"], json!({ "amount": 900 }));
    hub.approve_all();
    assert_eq!(hub.ok("call refund amount=9"), "paid 900 #1");
}

#[test]
fn one_approval_covers_an_override_and_its_base_and_comes_before_both() {
    let hub = refund_hub_with(&override_tool("refund", "", "ctx.store.add 'logged' .. ' ' .. base(args)"));
    assert_held(&hub, "refund amount=900");
    hub.approve_all();
    // The first 1 shows that the held call did not run the override.
    assert_eq!(hub.ok("call refund amount=900"), "1 paid 900 #1");
}

#[test]
fn an_override_that_catches_a_rejection_still_cannot_change_or_return_anything() {
    for afterwards in ["ctx.store.add 'paid'", "'paid anyway'"] {
        let hub = refund_hub_with(&override_tool("refund", "", &format!("pcall(base, args) or {afterwards}")));
        let rejected = assert_held(&hub, "refund amount=900");
        hub.ok(&format!("reject {rejected} --as ben"));
        assert_ne!(assert_held(&hub, "refund amount=900"), rejected);
        hub.approve_all();
        assert_eq!(hub.ok("call refund amount=900"), "true", "`base` ran, so `pcall` gave true");
    }
}

#[test]
fn a_held_nested_call_holds_the_outer_call_even_under_pcall() {
    let fields = format!("{CALLS_REFUND} approval = {{ by = 'finance' }},");
    let hub = refund_hub_with(&tool("outer", &fields, "select(2, pcall(ctx.tools.refund, args))"));
    for guarded_tool in ["outer", "refund"] {
        assert_held(&hub, "outer amount=900");
        assert_eq!(column(&hub.json("approvals"), "tool"), [guarded_tool]);
        hub.approve_all();
    }
    assert_eq!(hub.ok("call outer amount=900"), "paid 900 #1");
}

#[test]
fn a_tool_fails_if_a_nested_call_is_held_after_it_made_a_change() {
    let hub = refund_hub_with(&tool("hasty", CALLS_REFUND, "ctx.store.set('k', 1) or ctx.tools.refund(args)"));
    assert_snapshot!(hub.run("call hasty amount=900"), @r#"
    exit code: 1
    --- stderr
    error: "hasty" had already made a change when a nested call had to wait ("refund" waits for approval [id] by someone else with `finance`)
      help: split the work: make the call that needs approval first, or give it a step of its own in a flow
    "#);
}

#[test]
fn the_notify_tool_is_called_once_for_each_approval() {
    let params = "params = { event = t.string(), text = t.string(), id = t.string() },";
    let hub = refund_hub_with(&tool("tell", params, "ctx.log(ctx.caller.name .. ' ' .. args.event)"));
    hub.write("hub.lua", "hub 'desk' { notify = 'tell' }");
    let notifications_from_a_call = || -> Vec<String> {
        let output = hub.run("call refund amount=900").assert_exit_code(4);
        output.stderr.lines().filter(|line| line.contains("tell:")).map(String::from).collect()
    };
    assert_eq!(notifications_from_a_call(), ["tell: workflow:notify approval"]);
    assert_eq!(notifications_from_a_call(), Vec::<String>::new());
}
