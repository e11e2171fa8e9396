//! Kills the process on either side of every write that a run makes, and carries the run on.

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

fn times_run(hub: &TestHub) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    hub.read("trace").lines().for_each(|word| *counts.entry(word.to_owned()).or_default() += 1);
    counts
}

/// Whether the process got as far as that crash point, which is in `flow`, or else in `approve`.
fn survives_crash(file: (&str, &str), in_approve: bool, point: u32) -> bool {
    let hub = TestHub::new(&[file]);
    hub.ok("grant ben p");
    let line = if in_approve {
        format!("approve {} --as ben", text(&hub.json("flow f")["approval"]))
    } else {
        "flow f".into()
    };
    let crashed = CommandOutput::of(hub.command(&line).env("HUBRUN_CRASH_AT", point.to_string())).code.is_none();

    let (runs, before) = (hub.json("runs"), times_run(&hub));
    let steps = runs.as_array().unwrap().iter().flat_map(|run| run["steps"].as_array().unwrap());
    let finished: Vec<_> = steps.filter(|step| step["status"] == "done").map(|step| text(&step["name"])).collect();
    let mut run =
        runs.as_array().unwrap().iter().find(|run| run["flow"] == "f").cloned().unwrap_or_else(|| hub.json("flow f"));
    let id = text(&run["id"]).to_owned();
    for _ in 0..4 {
        run = match text(&run["status"]) {
            "done" => break,
            "failed" => {
                assert_contains(text(&run["error"]), "step \"tag\" was interrupted");
                hub.json(&format!(
                    "runs resume {id} {}",
                    if times_run(&hub).contains_key("tag") { "--skip" } else { "--retry" }
                ))
            }
            _ if run["approval"].is_string() && hub.json("approvals") != json!([]) => {
                hub.approve_all();
                hub.json(&format!("runs show {id}"))
            }
            _ => hub.json(&format!("runs resume {id}")),
        };
    }
    let (after, case) = (times_run(&hub), format!("{}, {line}, point {point}", file.0));
    assert_eq!(
        run["value"],
        json!([1, { "a": "both/a", "b": "both/b" }, [2, 4], "ben", "inner", false]),
        "{case}: {run:#}"
    );
    assert_eq!(after["tag"], 1, "{case}");
    assert!(after.contains_key("unmade"), "{case}");
    assert_eq!(hub.json("runs").as_array().unwrap().len(), 3, "{case}");
    for step in finished {
        assert_eq!(after.get(step), before.get(step), "{case}: the finished step {step} ran again");
    }
    crashed
}

fn crash_everywhere(file: (&str, &str)) {
    for in_approve in [false, true] {
        let crashes = (1..).take_while(|point| survives_crash(file, in_approve, *point)).count();
        assert!(crashes > 20, "only {crashes} crash points were reached; they exist in debug builds only");
    }
}

#[test]
fn a_lua_flow_survives_a_crash_at_every_write() {
    crash_everywhere(("flows/f.lua", LUA));
}

#[test]
fn a_rhai_flow_survives_a_crash_at_every_write() {
    crash_everywhere(("flows/f.rhai", RHAI));
}
