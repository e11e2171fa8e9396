//! Flows and their runs. Steps leave a line each in the file `trace`.

use rustix::process::Signal;

use crate::support::*;

const HELPERS: &str = r#"local function mark(ctx, word) ctx.exec { "sh", "-c", "echo $0 >> trace", word } return word end
local function marks(word) return function(ctx) return mark(ctx, word) end end
local function until_go(ctx) mark(ctx, "waiting") ctx.exec { "sh", "-c", "until [ -e go ] || [ ! -e hub.lua ]; do sleep 0.02; done" } end
"#;

pub fn flow(name: &str, fields: &str, body: &str) -> String {
    let uses = "uses = { exec = { 'sh' }, tools = { '*' }, flows = { 'child' } },";
    format!("{HELPERS}flow '{name}' {{ description = 'd', {uses} {fields} run = function(args, job) {body} end }}\n")
}

fn hub(body: &str) -> TestHub {
    let hub = TestHub::new(&[
        ("flows/f.lua", &flow("f", "", body)),
        ("tools/pay.lua", &tool("pay", "approval = { by = 'p' },", "ctx.store.add 'paid'")),
    ]);
    hub.ok("grant ben p");
    hub
}

pub fn trace(hub: &TestHub) -> String {
    hub.read("trace").split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn last_run(hub: &TestHub) -> Value {
    hub.json("runs --flow f")[0].clone()
}

fn on_last(hub: &TestHub, command: &str) -> CommandOutput {
    hub.run(&format!("runs {command} {}", text(&last_run(hub)["id"])))
}

#[test]
fn a_yes_at_the_terminal_carries_a_run_on_and_a_no_fails_it() {
    let hub = hub(
        "job.step('a', marks 'a') local yes = job.approve('ship', { show = { version = 'v1' } }) job.step('b', marks 'b') return yes.by",
    );
    let ran = CommandOutput::at_terminal(hub.command("flow f"), "y\n")
        .assert_exit_code(0)
        .assert_stderr_contains("✓ a")
        .assert_stderr_contains("version: v1")
        .assert_stderr_contains("Approve? [y/N]");
    assert_eq!((ran.stdout.as_str(), trace(&hub).as_str()), ("local\n", "a b"));
    CommandOutput::at_terminal(hub.command("flow f"), "\n")
        .assert_exit_code(1)
        .assert_stderr_contains("rejected by local");
    let waiting = hub.run("flow f --json").assert_exit_code(4).json();
    assert_eq!((&waiting["status"], trace(&hub).as_str()), (&json!("waiting"), "a b a a"));
    assert_eq!(waiting["approval"], hub.json("approvals")[0]["id"]);
}

#[test]
fn steps_side_by_side_really_overlap_in_both_languages() {
    let meet = "touch $0; until [ -e a ] && [ -e b ]; do sleep 0.02; done; echo $0";
    let lua = format!(
        "local function meets(own) return function(ctx) return ctx.exec {{ 'sh', '-c', '{meet}', own }}.stdout end end
         return {{ job.parallel('p', {{ a = meets 'a', b = meets 'b' }}, {{ timeout = 20 }}), job.map('m', {{ 1, 2, 3 }}, function(_, n) return n * 2 end, {{ limit = 2 }}) }}"
    );
    let rhai = format!(
        r#"flow("f", #{{ description: "d", uses: #{{ exec: ["sh"] }}, run: |args, job| {{ let script = "{meet}"; let by = #{{ n: 2 }};
           [job.parallel("p", #{{ a: |ctx| ctx.exec(["sh", "-c", script, "a"]).stdout, b: |ctx| ctx.exec(["sh", "-c", script, "b"]).stdout }}, #{{ timeout: 20 }}),
            job.map("m", [1, 2, 3], |ctx, n| n * by.n, #{{ limit: 2 }})] }} }});"#
    );
    for hub in [hub(&lua), TestHub::new(&[("flows/f.rhai", &rhai)])] {
        assert_eq!(hub.json("flow f")["value"], json!([{ "a": "a\n", "b": "b\n" }, [2, 4, 6]]));
        assert_eq!(column(&last_run(&hub)["steps"], "name"), ["p/a", "p/b", "m/1", "m/2", "m/3"]);
    }
}

#[test]
fn a_step_is_retried_with_one_key_and_fails_the_same_way_on_every_replay() {
    let hub = hub(
        "local keys = job.step('flaky', function(ctx) mark(ctx, ctx.key) if ctx.store.add 'n' < 3 then error 'not yet' end end, { retries = 5, backoff = '1ms' })
         local _, problem = pcall(job.step, 'slow', function(ctx) while true do end end, { timeout = '50ms' })
         job.approve('go', { by = 'p' })
         return { problem.kind, problem.message }",
    );
    hub.run("flow f").assert_exit_code(4).assert_stderr_contains("flaky (try 3)");
    hub.approve_all();
    let run = last_run(&hub);
    assert_eq!(
        (&run["value"], &run["steps"][0]["tries"]),
        (&json!(["timeout", "step \"slow\": timed out after 50ms"]), &json!(3))
    );
    assert_eq!(trace(&hub), vec![format!("{}:0", text(&run["id"])); 3].join(" "));
}

#[test]
fn after_a_failure_those_under_way_finish_and_finished_steps_are_undone_last_first() {
    let hub = hub("local undo = { undo = function(ctx, value) mark(ctx, 'undo-' .. value) end }
         job.step('a', marks 'a', undo)
         job.map('m', { 'fails', 'slow', 'never' }, function(ctx, item)
           if item == 'fails' then error 'broken' end
           ctx.sleep '100ms' return mark(ctx, item)
         end, { limit = 2, undo = undo.undo })");
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("step \"m/1\": broken");
    assert_eq!(trace(&hub), "a slow undo-slow undo-a");
    on_last(&hub, "resume").assert_exit_code(1).assert_stderr_contains("was undone");
}

#[test]
fn resume_tries_a_failed_runs_last_step_again_and_no_other() {
    let hub = hub(
        "job.step('a', marks 'a') return job.step('b', function(ctx) return ctx.exec { 'sh', '-c', 'cat ready' }.stdout end)",
    );
    hub.run("flow f").assert_exit_code(1);
    hub.write("ready", "now");
    assert_eq!(on_last(&hub, "resume").assert_exit_code(0).stdout, "now\n");
    assert_eq!(trace(&hub), "a");
    on_last(&hub, "resume").assert_exit_code(1).assert_stderr_contains("already ended");
}

#[test]
fn a_run_finishes_on_the_code_it_started_with_under_todays_guards() {
    let hub = hub(
        "job.approve('go', { by = 'p' }) return require 'm' .. job.step('s', function(ctx) return ctx.tools.x() end)",
    );
    hub.write("lib/m.lua", "return 'old module, '");
    hub.write("tools/x.lua", &tool("x", "", "'old tool'"));
    let runs = [(); 2].map(|()| hub.json("flow f"));
    ["flows/f.lua", "lib/m.lua"].iter().for_each(|path| std::fs::remove_file(hub.path(path)).unwrap());
    hub.write("tools/x.lua", &tool("x", "", "'new tool'"));
    assert_contains(&hub.ok(&format!("approve {} --as ben", text(&runs[0]["approval"]))), "old module, old tool");
    hub.write("tools/x.lua", &tool("x", "restricted = 'q',", "'new tool'"));
    hub.run(&format!("approve {} --as ben", text(&runs[1]["approval"])))
        .assert_exit_code(1)
        .assert_stderr_contains("does not have `q`");
    let stored: u32 = hub
        .database()
        .query_row("SELECT count(*) FROM pinned WHERE content LIKE '%old module%'", [], |row| row.get(0))
        .unwrap();
    assert_eq!(stored, 1);
}

#[test]
fn two_parallel_steps_that_each_wait_for_approval_make_the_run_wait_for_both() {
    let hub = hub(
        "local function pays(ctx) return ctx.tools.pay() end local paid = job.parallel('p', { a = pays, b = pays }) return paid.a + paid.b",
    );
    hub.run("flow f").assert_exit_code(4);
    let ids = column(&hub.json("approvals"), "id");
    assert_eq!(ids.len(), 2);
    hub.ok(&format!("approve {} --as ben", ids[1]));
    assert_eq!(last_run(&hub)["status"], "waiting");
    let _server = Server::start(&hub, "");
    hub.run(&format!("approve {} --as ben", ids[0])).assert_exit_code(0).assert_stderr_contains("The server carries");
    eventually("the run is done", || last_run(&hub)["value"] == 3);
}

#[test]
fn the_body_has_no_effects_and_must_keep_to_its_journal() {
    for (body, expected) in [
        ("return math.random()", "put this in a `job.step`"),
        ("local kept job.step('a', function(ctx) kept = ctx end) return kept.now()", "put this in a `job.step`"),
        ("job.step('a', function() job.step('b', print) end)", "a step cannot use `job`"),
        ("job.step('odd', function() return { print } end)", "step \"odd\": JSON cannot represent `result[1]`"),
        (
            "local name = 'x' job.step('a', function() name = 'y' end) job.step(name, print) job.sleep('nap', '10ms')",
            "where the journal has step \"y\"",
        ),
    ] {
        hub(body).run("flow f").assert_exit_code(1).assert_stderr_contains(expected);
    }
    let hub = TestHub::new(&[
        ("hub.lua", "hub 'desk' { limits = { timeout = '200ms' } }"),
        ("flows/f.lua", &flow("f", "", "while true do end")),
    ]);
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("outside any step");
}

#[test]
fn a_flows_timeout_does_not_count_waiting() {
    let body = "job.sleep('nap', 2.2) job.step('a', marks 'a') job.step('b', function(ctx) ctx.sleep(60) end)";
    let hub = TestHub::new(&[("flows/f.lua", &flow("f", "timeout = 2,", body))]);
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("timed out after 2s");
    assert_eq!(trace(&hub), "a");
}

#[test]
fn ctrl_c_leaves_a_run_resumable_and_a_server_picks_up_a_killed_one_at_once() {
    let hub = hub("job.step('a', marks 'a') job.step('b', until_go) return 'done'");
    let mut running = Process::start(&mut hub.command("flow f"));
    eventually("it waits", || trace(&hub) == "a waiting");
    on_last(&hub, "resume").assert_exit_code(1).assert_stderr_contains("running in another process");
    running.signal(Signal::INT);
    assert_eq!(running.wait(), Some(1));
    assert_contains(&running.log(), "hubrun runs resume");

    let resumed = Process::start(&mut hub.command(&format!("runs resume {}", text(&last_run(&hub)["id"]))));
    eventually("it waits again", || trace(&hub) == "a waiting waiting");
    drop(resumed);
    // With a lease that never ends, only the holder's death can free the run.
    hub.database().execute("UPDATE runs SET lease = 9e15", []).unwrap();
    hub.write("go", "");
    let _server = Server::start(&hub, "");
    eventually("the run is done", || last_run(&hub)["value"] == "done");
}

#[test]
fn a_once_step_that_was_cut_short_waits_for_a_person_to_say_what_happened() {
    for (choice, expected) in [("--skip", "waiting after"), ("--retry", "waiting waiting after")] {
        let hub = hub(
            "job.step('a', print, { undo = marks 'undone' }) job.step('b', until_go, { once = true }) job.step('c', marks 'after')",
        );
        let running = Process::start(&mut hub.command("flow f"));
        eventually("it waits", || trace(&hub) == "waiting");
        drop(running);
        hub.write("go", "");
        for _ in 0..2 {
            on_last(&hub, "resume").assert_exit_code(1).assert_stderr_contains("its outcome is unknown");
        }
        on_last(&hub, &format!("resume {choice}")).assert_exit_code(0);
        assert_eq!(trace(&hub), expected);
    }
}

#[test]
fn cancel_undoes_a_waiting_run_and_stops_a_running_one() {
    let hub = hub(
        "job.step('a', marks 'a', { undo = marks 'undone' }) job.approve('go', { by = 'p' }) job.step('b', until_go)",
    );
    hub.run("flow f").assert_exit_code(4);
    on_last(&hub, "cancel").assert_exit_code(0);
    assert_eq!(
        (trace(&hub).as_str(), &last_run(&hub)["status"], hub.json("approvals")),
        ("a undone", &json!("cancelled"), json!([]))
    );

    let _server = Server::start(&hub, "");
    hub.run("flow f").assert_exit_code(4);
    hub.approve_all();
    eventually("it waits", || trace(&hub).ends_with("waiting"));
    on_last(&hub, "cancel").assert_exit_code(0);
    assert_eq!((trace(&hub).as_str(), &last_run(&hub)["status"]), ("a undone a waiting undone", &json!("cancelled")));
}

#[test]
fn a_holder_whose_lease_was_taken_writes_nothing_more() {
    let hub = hub("job.step('a', until_go) job.step('b', marks 'b', { once = true })");
    let mut stopped = Process::start(&mut hub.command("flow f"));
    eventually("it waits", || trace(&hub) == "waiting");
    stopped.signal(Signal::STOP);
    hub.database().execute("UPDATE runs SET lease = 0", []).unwrap();
    hub.write("go", "");
    on_last(&hub, "resume").assert_exit_code(0);
    stopped.signal(Signal::CONT);
    stopped.wait();
    assert_eq!(trace(&hub), "waiting waiting b");
}

#[test]
fn a_child_that_waits_makes_its_parent_wait_and_concurrency_queues_runs() {
    let hub = hub("");
    hub.write("flows/f.lua", &flow("f", "concurrency = 1,", "job.step('a', marks 'a') return job.flow('child') + 1"));
    hub.write("flows/child.lua", &flow("child", "", "job.approve('go', { by = 'p' }) return 1"));
    hub.run("flow f").assert_exit_code(4);
    hub.run("flow f").assert_exit_code(4).assert_stderr_contains("waits for its turn");
    assert_eq!(trace(&hub), "a");
    hub.approve_all();
    assert_eq!(
        (column(&hub.json("runs --flow f"), "status"), trace(&hub)),
        (vec!["waiting".into(), "done".into()], "a a".into())
    );
    hub.approve_all();
    assert_eq!((&last_run(&hub)["value"], hub.json("runs").as_array().unwrap().len()), (&json!(2), 4));
}

#[test]
fn a_dry_run_shows_changes_and_runs_only_read_only_programs() {
    let hub = hub("job.approve('go') job.sleep('nap', '2d')
         return job.step('a', function(ctx)
           mark(ctx, 'a') ctx.store.set('k', 1) ctx.tools.pay()
           return { ctx.dry_run, ctx.exec({ 'sh', '-c', 'echo seen' }, { read_only = true }).stdout, ctx.store.keys() }
         end)");
    let ran = hub
        .run("flow f --dry-run")
        .assert_exit_code(0)
        .assert_stderr_contains("would run `sh -c")
        .assert_stderr_contains("would set \"k\"")
        .assert_stderr_contains("which needs approval");
    assert_eq!(
        (ran.stdout.as_str(), trace(&hub).as_str(), hub.json("approvals")),
        ("[true,\"seen\\n\",[]]\n", "", json!([]))
    );
}

#[test]
fn over_mcp_a_flow_is_a_tool_and_run_status_follows_one_that_waits() {
    let hub = hub("job.approve('go', { by = 'p' }) return 'shipped'");
    let mut client = McpClient::new(&hub, "--as ana");
    let started = client.call("flow__f", json!({}))["result"].clone();
    assert_eq!((&started["isError"], &started["structuredContent"]["status"]), (&json!(false), &json!("waiting")));
    hub.approve_all();
    let status = client.call("run_status", json!({ "id": started["structuredContent"]["id"] }));
    assert_eq!(status["result"]["structuredContent"]["value"], "shipped");
}

#[test]
fn a_full_disk_fails_the_command_and_leaves_the_journal_whole() {
    let hub = hub(
        "for n = 1, 20 do job.step('big', function(ctx) mark(ctx, n) return ('x'):rep(50000) end) end return 'done'",
    );
    let limited = "trap '' XFSZ; ulimit -f 900; exec \"$0\" flow f";
    CommandOutput::of(hub.program("sh").args(["-c", limited, env!("CARGO_BIN_EXE_hubrun")]))
        .assert_exit_code(1)
        .assert_stderr_contains("database cannot be used");
    assert_eq!(hub.database().query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    assert_eq!(on_last(&hub, "resume").assert_exit_code(0).stdout, "done\n");
    assert!((20..=21).contains(&trace(&hub).split(' ').count()), "{}", trace(&hub));
}

#[test]
fn a_timeout_inside_a_once_step_leaves_its_outcome_unknown() {
    let hub = hub(
        "job.step('pay', function(ctx) ctx.exec({ 'sh', '-c', 'echo paid >> trace; sleep 60' }, { timeout = 1 }) end, { once = true, retries = 2 })",
    );
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("its outcome is unknown");
    on_last(&hub, "resume").assert_exit_code(1);
    assert_eq!(trace(&hub), "paid");
}

#[test]
fn a_retry_that_calls_other_children_gets_their_own_runs() {
    let hub = hub(
        "return job.step('s', function(ctx) local n = ctx.store.add 'n' local got = ctx.invoke('flow__child', { n = n }) return n > 1 and got or error 'again' end, { retries = 1, backoff = 0 })",
    );
    hub.write("flows/child.lua", &flow("child", "params = { n = t.integer() },", "return args.n"));
    assert_eq!(hub.ok("flow f"), "2");
}

#[test]
fn a_run_that_fails_ends_its_waiting_children() {
    let hub =
        hub("job.parallel('p', { a = function(ctx) ctx.invoke 'flow__child' end, b = function() error 'no' end })");
    hub.write("flows/child.lua", &flow("child", "", "job.approve('go', { by = 'p' })"));
    hub.run("flow f").assert_exit_code(1);
    assert_eq!(
        (column(&hub.json("runs"), "status"), hub.json("approvals")),
        (vec!["cancelled".into(), "failed".into()], json!([]))
    );
}

#[test]
fn an_approval_covers_only_what_was_shown_and_a_deleted_tool_keeps_its_guard() {
    let hub = hub(
        "local to = 'production' job.step('pick', function() to = 'staging' end) job.approve('go', { by = 'p', show = to }) job.step('b', function(ctx) ctx.tools.pay() end)",
    );
    hub.write("tools/more.lua", "override 'pay' { description = 'x' }");
    hub.run("flow f").assert_exit_code(4);
    std::fs::remove_file(hub.path("tools/pay.lua")).unwrap();
    hub.approve_all();
    assert_eq!(hub.json("approvals")[0]["args"], "production");
    hub.approve_all();
    assert_eq!(hub.json("approvals")[0]["tool"], "pay");
}

#[test]
fn places_that_come_free_together_are_all_taken() {
    let hub = hub("");
    hub.write("flows/f.lua", &flow("f", "concurrency = 2,", "job.approve('go', { by = 'p' })"));
    let ids = [(); 4].map(|()| hub.json("flow f")["id"].clone());
    hub.write("tools/broken.lua", "{{");
    ids[..2].iter().for_each(|id| _ = hub.ok(&format!("runs cancel {}", text(id))));
    hub.write("tools/broken.lua", "");
    let _server = Server::start(&hub, "");
    eventually("both that queued have begun", || hub.json("approvals").as_array().unwrap().len() == 2);
}

#[test]
fn a_failure_after_the_pivot_undoes_nothing_before_it_and_can_be_resumed() {
    let hub = hub("job.step('a', marks 'a', { undo = marks 'undo-a' })
         job.step('b', marks 'b', { pivot = true })
         job.step('c', function(ctx) ctx.exec { 'sh', '-c', 'test -e go' } mark(ctx, 'c') end)");
    hub.run("flow f").assert_exit_code(1);
    assert_eq!(trace(&hub), "a b");
    hub.write("go", "");
    on_last(&hub, "resume").assert_exit_code(0);
    assert_eq!(trace(&hub), "a b c");
}

#[test]
fn a_pivot_that_fails_undoes_the_steps_before_it() {
    let hub = hub(
        "job.step('a', marks 'a', { undo = marks 'undo-a' }) job.step('b', function() error 'no' end, { pivot = true })",
    );
    hub.run("flow f").assert_exit_code(1);
    assert_eq!(trace(&hub), "a undo-a");
}

#[test]
fn every_command_that_leaves_a_run_waiting_prints_what_the_approver_is_shown() {
    let hub = hub("job.approve('a', { show = { first = 'one\\ntwo' } }) job.approve('b', { show = { second = 2 } })");
    let first = "  first:\n    | one\n    | two\n";
    hub.run("flow f --dry-run")
        .assert_exit_code(0)
        .assert_stderr_contains(first)
        .assert_stderr_contains("  second: 2\n");
    hub.run("call flow__f").assert_exit_code(4).assert_stderr_contains(first);
    hub.run("flow f --json").assert_exit_code(4).assert_stderr_contains(first);
    on_last(&hub, "resume").assert_exit_code(4).assert_stderr_contains(first);
    on_last(&hub, "show").assert_exit_code(0).assert_stderr_contains(first);
    hub.run(&format!("approve {}", text(&last_run(&hub)["approval"])))
        .assert_exit_code(0)
        .assert_stderr_contains("  second: 2\n");
}

#[test]
fn a_flow_that_polls_is_not_replayed_for_each_round() {
    let body = "print 'from the top' for _ = 1, 100 do job.step('look', function() end) job.sleep('wait', '20ms') end";
    let hub = TestHub::new(&[(
        "flows/f.lua",
        &format!("flow 'f' {{ description = 'd', run = function(_, job) {body} end }}"),
    )]);
    let replays = hub.run("flow f").assert_exit_code(0).stderr.matches("from the top").count();
    assert!((1..=20).contains(&replays), "{replays}");
}
