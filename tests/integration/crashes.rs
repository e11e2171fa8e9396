//! Kills the process on either side of every write that a run makes, and resumes the run.

use std::collections::BTreeMap;

use crate::support::*;

const LUA: &str = r#"
local function mark(ctx, word) ctx.exec { "sh", "-c", "echo $0 >> trace", word } return word end
flow "child" { description = "d", uses = { exec = { "sh" } }, run = function(_, job)
  return job.step("inner", function(ctx) return mark(ctx, "inner") end)
end }
flow "doomed" { description = "d", uses = { exec = { "sh" } }, run = function(_, job)
  job.step("made", function(ctx) return mark(ctx, "made") end, { undo = function(ctx) mark(ctx, "unmade") end })
  error "doomed"
end }
flow "f" { description = "d", uses = { exec = { "sh" }, flows = { "child", "doomed" } }, run = function(_, job)
  local first = job.step("first", function(ctx) mark(ctx, "first") ctx.exec { "sh", "-c", "[ -e tried ] || ! touch tried" } return 1 end, { retries = 3, backoff = 0 })
  local both = job.parallel("both", { a = function(ctx) return mark(ctx, "both/a") end, b = function(ctx) return mark(ctx, "both/b") end })
  local each = job.map("each", { 1, 2 }, function(ctx, n) mark(ctx, "each/" .. n) return n * 2 end, { limit = 1 })
  local yes = job.approve("go", { by = "p" })
  job.sleep("nap", "5ms")
  job.step("tag", function(ctx) mark(ctx, "tag") end, { once = true })
  return { first, both, each, yes.by, job.flow "child", (pcall(job.flow, "doomed")) }
end }"#;

const RHAI: &str = r#"
fn mark(ctx, word) { ctx.exec(["sh", "-c", "echo $0 >> trace", word]); word }
flow("child", #{ description: "d", uses: #{ exec: ["sh"] }, run: |args, job| job.step("inner", |ctx| mark(ctx, "inner")) });
flow("doomed", #{ description: "d", uses: #{ exec: ["sh"] }, run: |args, job| {
  job.step("made", |ctx| mark(ctx, "made"), #{ undo: |ctx| mark(ctx, "unmade") });
  throw "doomed";
} });
flow("f", #{ description: "d", uses: #{ exec: ["sh"], flows: ["child", "doomed"] }, run: |args, job| {
  let first = job.step("first", |ctx| { mark(ctx, "first"); ctx.exec(["sh", "-c", "[ -e tried ] || ! touch tried"]); 1 }, #{ retries: 3, backoff: 0 });
  let both = job.parallel("both", #{ a: |ctx| mark(ctx, "both/a"), b: |ctx| mark(ctx, "both/b") });
  let each = job.map("each", [1, 2], |ctx, n| { mark(ctx, `each/${n}`); n * 2 }, #{ limit: 1 });
  let yes = job.approve("go", #{ by: "p" });
  job.sleep("nap", "5ms");
  job.step("tag", |ctx| { mark(ctx, "tag"); }, #{ once: true });
  let inner = job.flow("child");
  let survived = true;
  try { job.flow("doomed"); } catch { survived = false; }
  [first, both, each, yes.by, inner, survived]
} });"#;

/// The command that crashes. Between them, the two make every write of the run.
#[derive(Clone, Copy, Debug)]
enum Phase {
    /// `hubrun flow`, which runs the flow up to its approval.
    Start,
    /// `hubrun approve`, which runs the rest.
    Approve,
}

/// How often each step has run.
fn run_counts(hub: &TestHub) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for step in hub.read("trace").lines() {
        *counts.entry(step.to_owned()).or_default() += 1;
    }
    counts
}

fn finished_steps(runs: &[Value]) -> Vec<&str> {
    let steps = runs.iter().flat_map(|run| run["steps"].as_array().unwrap());
    steps.filter(|step| step["status"] == "done").map(|step| text(&step["name"])).collect()
}

/// Returns whether the process crashed. It does not if it has fewer crash points than `point`.
fn run_until_crash(hub: &TestHub, phase: Phase, point: u32) -> bool {
    let line = match phase {
        Phase::Start => "flow f".to_owned(),
        Phase::Approve => format!("approve {} --as ben", text(&hub.json("flow f")["approval"])),
    };
    let output = CommandOutput::of(hub.command(&line).env("HUBRUN_CRASH_AT", point.to_string()));
    output.code.is_none()
}

/// Does what a person would do to finish the run, and returns its final state.
fn finish_run(hub: &TestHub, mut run: Value) -> Value {
    let id = text(&run["id"]).to_owned();
    for _ in 0..4 {
        run = match text(&run["status"]) {
            "done" => break,
            "failed" => {
                // Only the `once` step may need a person's decision.
                assert_contains(text(&run["error"]), "step \"tag\" was interrupted");
                let choice = if run_counts(hub).contains_key("tag") { "--skip" } else { "--retry" };
                hub.json(&format!("runs resume {id} {choice}"))
            }
            _ if run["approval"].is_string() && hub.json("approvals") != json!([]) => {
                hub.approve_all();
                hub.json(&format!("runs show {id}"))
            }
            _ => hub.json(&format!("runs resume {id}")),
        };
    }
    run
}

/// Checks that the run recovers from the crash, which `case` describes.
fn assert_recovers(hub: &TestHub, case: &str) {
    let runs = hub.json("runs");
    let runs = runs.as_array().unwrap();
    let counts_before = run_counts(hub);
    let run = match runs.iter().find(|run| run["flow"] == "f") {
        Some(run) => run.clone(),
        // The crash came before the run was stored.
        None => hub.json("flow f"),
    };

    let run = finish_run(hub, run);
    let expected = json!([1, { "a": "both/a", "b": "both/b" }, [2, 4], "ben", "inner", false]);
    assert_eq!(run["value"], expected, "{case}: {run:#}");
    assert_eq!(hub.json("runs").as_array().unwrap().len(), 3, "{case}: expected one run of each flow");

    let counts = run_counts(hub);
    assert_eq!(counts.get("tag"), Some(&1), "{case}: the `once` step must run exactly once");
    assert!(counts.contains_key("unmade"), "{case}: the failed child was not undone");
    for step in finished_steps(runs) {
        assert_eq!(counts.get(step), counts_before.get(step), "{case}: the finished step {step} ran again");
    }
}

fn assert_survives_every_crash(path: &str, source: &str) {
    for phase in [Phase::Start, Phase::Approve] {
        let mut crashes = 0;
        loop {
            let hub = TestHub::new(&[(path, source)]);
            hub.ok("grant ben p");
            let point = crashes + 1;
            let crashed = run_until_crash(&hub, phase, point);
            assert_recovers(&hub, &format!("{phase:?}, crash point {point}"));
            if !crashed {
                break;
            }
            crashes += 1;
        }
        assert!(crashes > 20, "only {crashes} crash points were reached; they exist in debug builds only");
    }
}

#[test]
fn a_lua_flow_survives_a_crash_at_every_write() {
    assert_survives_every_crash("flows/f.lua", LUA);
}

#[test]
fn a_rhai_flow_survives_a_crash_at_every_write() {
    assert_survives_every_crash("flows/f.rhai", RHAI);
}
