//! `runs resume --latest`: going on with a script that has been fixed.

use super::{approve_as_ben, flow, hub_with_flow, last_run, on_last_run, start_waiting_run, trace};
use crate::support::*;

const FIRST: &str = "job.step('a', marks 'a') job.map('each', { 'x', 'y' }, mark, { limit = 1 })";

fn edit(hub: &TestHub, body: &str) {
    hub.write("flows/f.lua", &flow("f", "", body));
}

fn hub_with_failed_run(ending: &str) -> TestHub {
    let hub = hub_with_flow(&format!("{FIRST} {ending}"));
    hub.run("flow f").assert_exit_code(1);
    hub
}

#[test]
fn the_fixed_script_finishes_the_run_and_repeats_no_finished_step() {
    let cases = [
        ("job.step('b', function() error 'bug' end)", "job.step('b', marks 'b')", "a x y b"),
        (
            "job.step('b', function() error 'bug' end)",
            "job.step('new', marks 'new') job.step('b', marks 'b')",
            "a x y new b",
        ),
        ("job.step('b', function() error 'bug' end)", "", "a x y"),
        ("error 'bug'", "job.step('b', marks 'b')", "a x y b"),
        (
            "pcall(job.step, 'b', error) job.step('c', error)",
            "pcall(job.step, 'b', marks 'b') job.step('c', marks 'c')",
            "a x y c",
        ),
    ];
    for (broken, fixed, expected) in cases {
        let hub = hub_with_failed_run(broken);
        edit(&hub, &format!("{FIRST} {fixed} return 'fixed'"));
        assert_eq!(on_last_run(&hub, "resume --latest").assert_exit_code(0).stdout, "fixed\n", "{fixed}");
        assert_eq!(trace(&hub), expected);
        assert_eq!(hub.select("SELECT count(*) FROM pinned WHERE content LIKE '%bug%'"), "0");
    }
}

#[test]
fn a_script_that_differs_in_a_finished_step_is_refused_and_nothing_changes() {
    let hub = hub_with_failed_run("job.step('b', error)");
    let before = last_run(&hub);
    let mut errors = String::new();
    for body in [
        FIRST.replace("'a', marks", "'renamed', marks"),
        format!("job.sleep('first', 0) {FIRST}"),
        FIRST.replace("'x', 'y'", "'x'"),
        FIRST.replace("'x', 'y'", "'x', 'y', 'z'"),
        "job.step('a', marks 'a')".into(),
        format!("pcall(job.step, 'other', error) {FIRST}"),
    ] {
        edit(&hub, &body);
        let stderr = on_last_run(&hub, "resume --latest").assert_exit_code(1).stderr;
        errors += &format!("{}\n", stderr.lines().next().unwrap().split_once("scripts: ").unwrap().1);
    }
    assert_snapshot!(errors, @r#"
    where the journal has step "a", the latest scripts have step "renamed"
    where the journal has step "a", the latest scripts have sleep "first"
    where the journal has step "each/1", the latest scripts have other branches
    where the journal has step "each/1", the latest scripts have other branches
    where the journal has step "each/1", the latest scripts end
    where the journal has step "a", the latest scripts have step "other"
    "#);
    assert_eq!((last_run(&hub), trace(&hub)), (before, "a x y".into()));
}

#[test]
fn a_given_approval_covers_only_what_the_approver_saw() {
    let body = |options: &str, step: &str| format!("job.approve('go', {{ {options} }}) job.step('pay', {step})");
    let hub = hub_with_flow(&body("by = 'p', show = { cents = 5 }", "error"));
    approve_as_ben(&hub, &start_waiting_run(&hub)["approval"]);
    for options in ["by = 'p', show = { cents = 500 }", "by = 'boss', show = { cents = 5 }"] {
        edit(&hub, &body(options, "marks 'paid'"));
        let refusal = "the journal has approve \"go\", the latest scripts change its `show` or `by`";
        on_last_run(&hub, "resume --latest").assert_exit_code(1).assert_stderr_contains(refusal);
    }
    edit(&hub, &body("by = 'p', show = { cents = 5 }", "marks 'paid'"));
    on_last_run(&hub, "resume --latest").assert_exit_code(0);
    assert_eq!(trace(&hub), "paid");
}

#[test]
fn a_pending_approval_is_replaced_only_if_it_has_changed() {
    let hub = hub_with_flow("job.approve('go', { by = 'p', show = 5 })");
    let first = start_waiting_run(&hub)["approval"].clone();
    edit(&hub, "job.approve('go', { by = 'p', show = 5 }) return 1");
    on_last_run(&hub, "resume --latest").assert_exit_code(4);
    assert_eq!(last_run(&hub)["approval"], first);

    edit(&hub, "job.approve('go', { by = 'boss', show = 5 })");
    on_last_run(&hub, "resume --latest").assert_exit_code(4);
    assert_eq!(column(&hub.json("approvals"), "by"), ["boss"]);
}

#[test]
fn a_failed_child_gets_the_latest_scripts_too() {
    let hub = hub_with_flow("return job.flow 'child'");
    hub.write("flows/child.lua", &flow("child", "", "job.step('a', marks 'a') error 'bug'"));
    hub.run("flow f").assert_exit_code(1);
    hub.write("flows/child.lua", &flow("child", "", "return job.step('a', marks 'a')"));
    assert_eq!(on_last_run(&hub, "resume --latest").stdout, "a\n");
    assert_eq!(trace(&hub), "a");
}

#[test]
fn what_the_run_has_begun_keeps_its_items_arguments_and_keys() {
    let cases = [
        (
            "job.map('each', { 'x', 'bad' }, function(_, item) assert(item ~= 'bad') end, { limit = 1 })",
            "'x', 'bad'",
            "'ok', 'x'",
        ),
        ("job.flow('child', { n = 1 })", "n = 1", "n = 2"),
        ("job.wait('w', { key = 'sent' }) error 'bug'", "'sent'", "'other'"),
    ];
    for (body, old, new) in cases {
        let hub = hub_with_flow(body);
        hub.write(
            "flows/child.lua",
            &flow("child", "params = { n = t.integer() },", "job.step('a', marks 'a') error 'bug'"),
        );
        hub.ok("signal sent");
        hub.run("flow f").assert_exit_code(1);
        let before = hub.json("runs");
        edit(&hub, &body.replace(old, new));
        on_last_run(&hub, "resume --latest").assert_stderr_contains("give it another item, key or arguments");
        assert_eq!(hub.json("runs"), before);
    }
}

#[test]
fn a_failed_item_and_arguments_that_started_no_child_may_be_corrected() {
    let body =
        "job.map('each', { 'x', 'bad' }, function(ctx, item) assert(item ~= 'bad') mark(ctx, item) end, { limit = 1 })
                job.flow('child', { typo = 1 })";
    let hub = hub_with_flow(body);
    hub.run("flow f").assert_exit_code(1);
    let body = body.replace("'x', 'bad'", "'x', 'y'");
    edit(&hub, &body);
    on_last_run(&hub, "resume --latest").assert_exit_code(1).assert_stderr_contains("typo");
    edit(&hub, &body.replace("typo = 1", ""));
    on_last_run(&hub, "resume --latest").assert_exit_code(4);
    assert_eq!(trace(&hub), "x y");
}

#[test]
fn a_failed_step_that_has_sent_a_signal_keeps_its_place() {
    let hub = hub_with_flow("job.step('tell', function(ctx) ctx.invoke 'tell' error 'bug' end)");
    hub.write("tools/tell.lua", &tool("tell", "uses = { signals = { 'k' } },", "ctx.signal 'k'"));
    hub.run("flow f").assert_exit_code(1);
    let fixed = "job.step('tell', function(ctx) ctx.invoke 'tell' end)";
    edit(&hub, &format!("job.step('new', marks 'new') {fixed}"));
    on_last_run(&hub, "resume --latest").assert_stderr_contains("step \"tell\" has sent a signal");
    edit(&hub, fixed);
    on_last_run(&hub, "resume --latest").assert_exit_code(0);
    assert_eq!(hub.select("SELECT count(*) FROM signals"), "1");
}

#[test]
fn many_runs_are_resumed_at_once_and_a_refusal_stops_no_other() {
    let hub = hub_with_flow("job.step('old', marks 'old') error 'bug'");
    hub.run("flow f");
    edit(&hub, "job.step('a', marks 'a') error 'bug'");
    hub.run("flow f");
    hub.run("flow f");
    edit(&hub, "job.step('a', marks 'a')");
    let rows = hub.run("runs resume --flow f --status failed --latest --json").assert_exit_code(1).json();
    assert_eq!(column(&rows, "status"), ["failed", "done", "done"]);
    assert_contains(text(&rows[0]["refused"]), "step \"old\"");
    hub.run("runs resume --latest").assert_exit_code(2);
    hub.run("runs resume --flow F --status failed").assert_exit_code(2);
}
