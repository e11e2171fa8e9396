//! Resuming a run after a failure, an interruption or the death of its process.

use rustix::process::Signal;

use super::{hub_with_flow, last_run, on_last_run, trace, wait_for_trace};
use crate::support::*;

const WAITS_IN_SECOND_STEP: &str = r#"
    job.step("a", marks "a")
    job.step("b", wait_for_go)
    return "done""#;

/// Starts `f` in the background, and returns once the trace is `expected`.
#[track_caller]
fn run_until_trace(hub: &TestHub, expected: &str) -> Process {
    let process = Process::start(&mut hub.command("flow f"));
    wait_for_trace(hub, expected);
    process
}

/// A hub whose run was killed in the middle of a `once` step. The step would now finish at once.
fn hub_killed_in_a_once_step() -> TestHub {
    let hub = hub_with_flow(
        r#"job.step("a", print, { undo = marks "undo-a" })
        job.step("b", wait_for_go, { once = true })
        job.step("c", marks "after")"#,
    );
    drop(run_until_trace(&hub, "waiting"));
    hub.write("go", "");
    hub
}

#[track_caller]
fn assert_outcome_unknown(output: CommandOutput, step: &str) {
    output
        .assert_exit_code(1)
        .assert_stderr_contains(&format!("step \"{step}\" was interrupted"))
        .assert_stderr_contains("its outcome is unknown");
}

#[test]
fn resuming_a_failed_run_retries_only_its_last_step() {
    let hub = hub_with_flow(
        r#"job.step("a", marks "a")
        return job.step("b", function(ctx) return ctx.exec { "sh", "-c", "cat ready" }.stdout end)"#,
    );
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("step \"b\": `sh -c cat ready` failed with status 1");
    hub.write("ready", "now");
    assert_eq!(on_last_run(&hub, "resume").assert_exit_code(0).stdout, "now\n");
    assert_eq!(trace(&hub), "a");
}

#[test]
fn a_finished_run_cannot_be_resumed() {
    let hub = hub_with_flow("job.step('a', marks 'a')");
    hub.ok("flow f");
    assert_snapshot!(on_last_run(&hub, "resume"), @r"
    exit code: 1
    --- stderr
    error: run [id] has already ended: it is done
    ");
    assert_eq!(trace(&hub), "a");
}

#[test]
fn a_run_cannot_be_resumed_while_another_process_runs_it() {
    let hub = hub_with_flow(WAITS_IN_SECOND_STEP);
    let _process = run_until_trace(&hub, "a waiting");
    assert_snapshot!(on_last_run(&hub, "resume"), @r"
    exit code: 1
    --- stderr
    error: run [id] is running in another process
      help: `hubrun runs show [id]` shows its progress
    ");
    assert_eq!(trace(&hub), "a waiting");
}

#[test]
fn ctrl_c_leaves_a_run_that_can_be_resumed() {
    let hub = hub_with_flow(WAITS_IN_SECOND_STEP);
    let mut process = run_until_trace(&hub, "a waiting");
    process.signal(Signal::INT);
    assert_eq!(process.wait(), Some(1));
    let hint = format!("resume it with `hubrun runs resume {}`", text(&last_run(&hub)["id"]));
    assert_contains(&process.log(), &hint);

    hub.write("go", "");
    assert_eq!(on_last_run(&hub, "resume").assert_exit_code(0).stdout, "done\n");
    assert_eq!(trace(&hub), "a waiting waiting");
}

#[test]
fn a_server_resumes_a_killed_run_without_waiting_for_its_lease() {
    let hub = hub_with_flow(WAITS_IN_SECOND_STEP);
    drop(run_until_trace(&hub, "a waiting"));
    // With a lease that never expires, only the death of its holder can free the run.
    hub.execute("UPDATE runs SET lease = 9e15");
    hub.write("go", "");
    let _server = Server::start(&hub, "");
    eventually("the run is done", || last_run(&hub)["value"] == "done");
}

#[test]
fn a_process_that_lost_its_lease_runs_no_more_steps() {
    let hub = hub_with_flow(
        r#"job.step("a", wait_for_go)
        job.step("b", marks "b", { once = true })"#,
    );
    let mut process = run_until_trace(&hub, "waiting");
    process.signal(Signal::STOP);
    hub.execute("UPDATE runs SET lease = 0");
    hub.write("go", "");
    on_last_run(&hub, "resume").assert_exit_code(0);

    process.signal(Signal::CONT);
    process.wait();
    assert_eq!(trace(&hub), "waiting waiting b");
}

#[test]
fn an_interrupted_once_step_is_neither_repeated_nor_undone_until_a_person_decides() {
    for (choice, expected_trace) in [("--skip", "waiting after"), ("--retry", "waiting waiting after")] {
        let hub = hub_killed_in_a_once_step();
        // The first resume finds the interrupted step, and the second finds a run that has failed.
        assert_outcome_unknown(on_last_run(&hub, "resume"), "b");
        assert_outcome_unknown(on_last_run(&hub, "resume"), "b");
        assert_eq!(trace(&hub), "waiting");

        on_last_run(&hub, &format!("resume {choice}")).assert_exit_code(0);
        assert_eq!(trace(&hub), expected_trace, "after {choice}");
    }
}

#[test]
fn a_once_step_whose_program_times_out_is_not_retried() {
    let hub = hub_with_flow(
        r#"job.step("pay", function(ctx)
          ctx.exec({ "sh", "-c", "echo paid >> trace; sleep 60" }, { timeout = 1 })
        end, { once = true, retries = 2 })"#,
    );
    assert_snapshot!(hub.run("flow f"), @r#"
    exit code: 1
    --- stderr
    run [id]
    · pay
    error: step "pay" was interrupted (`sh -c echo paid >> trace; sleep 60` timed out after 1s), and its outcome is unknown
      help: see whether it took effect, then run `hubrun runs resume [id] --skip` if it did, or `hubrun runs resume [id] --retry` if not
    "#);
    assert_outcome_unknown(on_last_run(&hub, "resume"), "pay");
    assert_eq!(trace(&hub), "paid");
}

#[test]
fn a_run_that_fills_the_disk_fails_and_can_be_resumed() {
    let _sqlite = sqlite_only();
    let hub = hub_with_flow(
        r#"for n = 1, 20 do
          job.step("big", function(ctx) mark(ctx, n) return ("x"):rep(50000) end)
        end
        return "done""#,
    );
    // A limit on the size of files makes writes fail, as a full disk does.
    let script = r#"trap '' XFSZ; ulimit -f 900; exec "$0" flow f"#;
    CommandOutput::of(hub.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_hubrun")]))
        .assert_exit_code(1)
        .assert_stderr_contains("the hub's database cannot be used");
    let integrity: String = hub.sqlite().query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(integrity, "ok");

    assert_eq!(on_last_run(&hub, "resume").assert_exit_code(0).stdout, "done\n");
    // Only the step whose result could not be stored may run twice.
    let attempts = trace(&hub).split(' ').count();
    assert!((20..=21).contains(&attempts), "{}", trace(&hub));
}

#[test]
fn a_steps_programs_end_when_their_owner_is_killed() {
    let hub = hub_with_flow(
        r#"job.step("s", function(ctx) ctx.exec { "sh", "-c", "sleep 60 & sleep 0.1; echo $$ $! >> trace; wait" } end)"#,
    );
    let owner = Process::start(&mut hub.command("flow f"));
    eventually("the programs have started", || trace(&hub).contains(' '));
    owner.signal(Signal::KILL);
    eventually("the program and its child have ended", || !trace(&hub).split(' ').any(is_running));
}

#[test]
fn a_long_backoff_is_a_stored_wait_that_restarts_do_not_shorten() {
    let hub = hub_with_flow(
        r#"job.step("s", function(ctx) mark(ctx, "try") error "busy" end, { retries = 3, backoff = "20m" })"#,
    );
    assert_contains(&super::start_waiting_run(&hub)["waits_for"], "busy");
    let minutes_until_retry = || hub.select("SELECT (retry_at - started) / 60000 FROM steps").parse::<i64>().unwrap();
    assert!((20..=25).contains(&minutes_until_retry()));

    let _server = Server::start(&hub, "");
    let wake = "UPDATE runs SET wake = 1";
    hub.execute(wake);
    let is_waiting_again = "SELECT count(*) FROM runs WHERE status = 'waiting' AND wake > 1";
    eventually("it waits again", || hub.select(is_waiting_again) == "1");
    assert_eq!(trace(&hub), "try");

    on_last_run(&hub, "resume").assert_exit_code(4);
    assert_eq!(trace(&hub), "try try");
    assert!((40..=50).contains(&minutes_until_retry()));
}

/// A function that kills the process that runs it.
const CRASH: &str = r#"function(ctx) mark(ctx, "crash") ctx.exec { "sh", "-c", "[ -e go ] || kill -9 $PPID" } end"#;

#[test]
fn a_step_that_brings_its_process_down_is_tried_a_bounded_number_of_times() {
    let hub = hub_with_flow(&format!("job.step('s', {CRASH}) return 'end'"));
    hub.write("hub.lua", "hub 'desk' { limits = { recoveries = 2 } }");
    assert_eq!(hub.run("flow f").code, None);
    for _ in 0..2 {
        assert_eq!(on_last_run(&hub, "resume").code, None);
    }
    assert_outcome_unknown(on_last_run(&hub, "resume"), "s");
    assert_eq!(trace(&hub), "crash crash crash");
    hub.write("go", "");
    assert_eq!(on_last_run(&hub, "resume --retry").stdout, "end\n");
}

#[test]
fn an_undo_that_brings_its_process_down_is_given_up() {
    let hub = hub_with_flow(&format!("job.step('s', print, {{ undo = {CRASH} }}) error 'doomed'"));
    hub.write("hub.lua", "hub 'desk' { limits = { recoveries = 1 } }");
    assert_eq!([hub.run("flow f").code, on_last_run(&hub, "resume").code], [None, None]);
    on_last_run(&hub, "resume").assert_exit_code(1).assert_stderr_contains("\"s\" could not be undone");
    assert_eq!(trace(&hub), "crash crash");
}

#[test]
fn the_first_resume_after_a_crash_obeys_skip_and_retry() {
    for (choice, expected) in [("--skip", "waiting after"), ("--retry", "waiting waiting after")] {
        let hub = hub_killed_in_a_once_step();
        on_last_run(&hub, &format!("resume {choice}")).assert_exit_code(0);
        assert_eq!(trace(&hub), expected);
    }
}

#[test]
fn a_stopped_owner_loses_its_run_after_the_lease_and_then_changes_nothing() {
    let hub = hub_with_flow(r#"job.step("s", function(ctx) wait_for_go(ctx) ctx.store.add "effects" end)"#);
    hub.write("hub.lua", "hub 'desk' { limits = { lease = '1s' } }");
    let mut owner = run_until_trace(&hub, "waiting");
    // It must not be stopped while it has SQLite's write lock, as when it renews its lease.
    let write_lock = (!hub.is_on_postgres()).then(|| hub.sqlite());
    write_lock.iter().for_each(|database| database.execute_batch("BEGIN IMMEDIATE").unwrap());
    owner.signal(Signal::STOP);
    drop(write_lock);
    hub.write("go", "");
    let _server = Server::start(&hub, "");
    eventually("the server has finished the run", || last_run(&hub)["status"] == "done");
    owner.signal(Signal::CONT);
    owner.wait();
    assert_eq!(hub.select("SELECT value FROM kept_values"), "1");
}

#[test]
fn a_lease_that_a_healthy_process_would_lose_is_refused() {
    let hub = TestHub::new(&[("hub.lua", "hub 'desk' { limits = { lease = '100ms' } }")]);
    hub.run("check").assert_exit_code(1).assert_stderr_contains("`lease` must be at least 1s");
}
