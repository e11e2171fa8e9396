//! Steps: running them in parallel, retries, timeouts and dry runs.

use super::{HELPERS, hub_with_flow, hub_with_flow_fields, last_run, start_waiting_run, trace, wait_for_trace};
use crate::support::*;

/// A shell script that ends only once it has been started both as `a` and as `b`.
const WAIT_FOR_BOTH: &str = "touch $0; until [ -e a ] && [ -e b ]; do sleep 0.02; done; echo $0";

#[track_caller]
fn assert_parallel_and_map_results(hub: &TestHub) {
    assert_eq!(hub.json("flow f")["value"], json!([{ "a": "a\n", "b": "b\n" }, [2, 4, 6]]));
    assert_eq!(column(&last_run(hub)["steps"], "name"), ["p/a", "p/b", "m/1", "m/2", "m/3"]);
}

#[test]
fn lua_steps_run_in_parallel() {
    let body = r#"
        local function meet(name)
          return function(ctx) return ctx.exec { "sh", "-c", "SCRIPT", name }.stdout end
        end
        return {
          job.parallel("p", { a = meet "a", b = meet "b" }, { timeout = 20 }),
          job.map("m", { 1, 2, 3 }, function(_, n) return n * 2 end, { limit = 2 }),
        }"#;
    assert_parallel_and_map_results(&hub_with_flow(&body.replace("SCRIPT", WAIT_FOR_BOTH)));
}

#[test]
fn rhai_steps_run_in_parallel() {
    let source = r#"flow("f", #{ description: "d", uses: #{ exec: ["sh"] }, run: |args, job| {
        let script = "SCRIPT";
        let factor = #{ n: 2 };
        [
          job.parallel("p", #{
            a: |ctx| ctx.exec(["sh", "-c", script, "a"]).stdout,
            b: |ctx| ctx.exec(["sh", "-c", script, "b"]).stdout
          }, #{ timeout: 20 }),
          job.map("m", [1, 2, 3], |ctx, n| n * factor.n, #{ limit: 2 })
        ]
    } });"#;
    assert_parallel_and_map_results(&TestHub::new(&[("flows/f.rhai", &source.replace("SCRIPT", WAIT_FOR_BOTH))]));
}

#[test]
fn a_step_is_retried_with_the_same_key_until_it_succeeds() {
    let hub = hub_with_flow(
        r#"job.step("flaky", function(ctx)
          mark(ctx, ctx.key)
          if ctx.store.add "n" < 3 then error "not yet" end
        end, { retries = 5, backoff = "1ms" })
        job.approve("go", { by = "p" })"#,
    );
    hub.run("flow f").assert_exit_code(4).assert_stderr_contains("flaky (try 3)");
    // The replay must not attempt it again.
    hub.approve_all();
    let run = last_run(&hub);
    assert_eq!(run["status"], "done");
    assert_eq!(run["steps"][0]["tries"], 3);
    let key = format!("{}:0", text(&run["id"]));
    assert_eq!(trace(&hub), format!("{key} {key} {key}"));
}

#[test]
fn a_failed_attempt_does_not_keep_a_file_locked_during_the_backoff() {
    let flow = r#"flow "f" { description = "d", uses = { exec = { "sh" }, write = { "workspace" } },
    run = function(_, job)
      job.step("edit", function(ctx)
        ctx.files.lock "workspace/a.txt"
        mark(ctx, "locked")
        error "not yet"
      end, { retries = 1, backoff = "45s" })
    end }"#;
    let lock = r#"tool "lock" { description = "d", uses = { write = { "workspace" } }, timeout = 10,
    run = function(_, ctx)
      ctx.files.lock "workspace/a.txt"
      return "got the lock"
    end }"#;
    let hub = TestHub::new(&[("flows/f.lua", &format!("{HELPERS}{flow}")), ("tools/lock.lua", lock)]);
    let mut process = Process::start(&mut hub.command("flow f"));
    wait_for_trace(&hub, "locked");

    // This times out if the lock is not released.
    assert_eq!(hub.ok("call lock"), "got the lock");

    // The end of the process would also have released the lock, so check that it is still in the backoff.
    assert_eq!(process.child.try_wait().unwrap(), None, "{}", process.log());
    assert_eq!(trace(&hub), "locked");
}

#[test]
fn a_caught_step_timeout_is_the_same_error_in_a_replay() {
    let hub = hub_with_flow(
        r#"local _, problem = pcall(job.step, "slow", function(ctx) while true do end end, { timeout = "50ms" })
        job.approve("go", { by = "p" })
        return { problem.kind, problem.message }"#,
    );
    start_waiting_run(&hub);
    hub.approve_all();
    assert_eq!(last_run(&hub)["value"], json!(["timeout", "step \"slow\": timed out after 50ms"]));
}

#[test]
fn a_flows_timeout_does_not_count_time_spent_waiting() {
    let hub = hub_with_flow_fields(
        "timeout = 2,",
        r#"job.sleep("nap", 2.2)
        job.step("a", marks "a")
        job.step("b", function(ctx) ctx.sleep(60) end)"#,
    );
    hub.run("flow f").assert_exit_code(1).assert_stderr_contains("timed out after 2s");
    assert_eq!(trace(&hub), "a");
}

#[test]
fn a_dry_run_shows_changes_and_runs_only_read_only_programs() {
    let hub = hub_with_flow(
        r#"job.approve "go"
        job.sleep("nap", "2d")
        return job.step("a", function(ctx)
          mark(ctx, "a")
          ctx.store.set("k", 1)
          ctx.tools.pay()
          local read_only = ctx.exec({ "sh", "-c", "echo seen" }, { read_only = true })
          return { ctx.dry_run, read_only.stdout, ctx.store.keys() }
        end)"#,
    );
    assert_snapshot!(hub.run("flow f --dry-run"), @r#"
    exit code: 0
    --- stdout
    [true,"seen\n",[]]
    --- stderr
    run [id]
      dry run, would ask for approval "go" of:

    ✓ go [duration]
      dry run, would sleep for 2d
    ✓ nap [duration]
    · a
      dry run, would run `sh -c echo $0 >> trace a`
      dry run, would set "k" in the store
      dry run, would call "pay", which needs approval
    ✓ a [duration]
    "#);
    assert_eq!(trace(&hub), "");
    assert_eq!(hub.json("approvals"), json!([]));
}
