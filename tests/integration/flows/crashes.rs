//! Kills each command that works on a waiting run, on either side of every write that it makes.

use super::{last_run, on_last_run, trace};
use crate::support::*;

const LUA: &str = r#"
local function mark(ctx, word) ctx.exec { "sh", "-c", "echo $0 >> trace", word } end
flow "f" { description = "d", uses = { exec = { "sh" } }, run = function(_, job)
  local value = job.wait("paid")
  job.step("book", function(ctx) BUG mark(ctx, "booked") end)
  return value
end }
flow "send" { description = "d", uses = { signals = { "paid" } }, run = function(_, job)
  job.step("tell", function(ctx) ctx.signal("paid", 5) end)
end }"#;
const RHAI: &str = r#"
flow("f", #{ description: "d", uses: #{ exec: ["sh"] }, run: |args, job| {
  let value = job.wait("paid");
  job.step("book", |ctx| { BUG ctx.exec(["sh", "-c", "echo booked >> trace"]); });
  value
} });
flow("send", #{ description: "d", uses: #{ signals: ["paid"] }, run: |args, job| job.step("tell", |ctx| ctx.signal("paid", 5)) });"#;

struct Scenario {
    hub: TestHub,
    /// Which of the commands crashes, and where.
    crash: (usize, u32),
    has_crashed: bool,
}

impl Scenario {
    fn run(&mut self, index: usize, line: &str) {
        let mut command = self.hub.command(line);
        if self.crash.0 == index {
            command.env("HUBRUN_CRASH_AT", self.crash.1.to_string());
        }
        self.has_crashed |= CommandOutput::of(&mut command).code.is_none();
    }

    /// Starts a flow, and then does what a server or a person would do about a crash.
    fn start(&mut self, index: usize, flow: &str) {
        self.run(index, &format!("flow {flow}"));
        match self.hub.json(&format!("runs --flow {flow}"))[0]["id"].as_str() {
            Some(id) => self.hub.run(&format!("runs resume {id}")),
            None => self.hub.run(&format!("flow {flow}")),
        };
    }
}

fn assert_survives_every_crash(path: &str, source: &str, bug: &str, order: [&str; 2]) {
    for command in 0..4 {
        for point in 1.. {
            let hub = TestHub::new(&[(path, &source.replace("BUG", bug))]);
            let mut scenario = Scenario { hub, crash: (command, point), has_crashed: false };
            let case = format!("command {command}, crash point {point}");
            scenario.start(0, order[0]);
            scenario.start(1, order[1]);
            on_last_run(&scenario.hub, "resume");
            let failed = last_run(&scenario.hub);
            assert_eq!(failed["status"], "failed", "{case}");

            scenario.hub.write(path, &source.replace("BUG", ""));
            scenario.run(2, &format!("runs resume {} --latest", text(&failed["id"])));
            let was_booked = last_run(&scenario.hub)["steps"][1]["status"] == "done";
            on_last_run(&scenario.hub, "resume --latest");
            assert_eq!(last_run(&scenario.hub)["value"], 5, "{case}");
            assert!(!was_booked || trace(&scenario.hub) == "booked", "{case}: a finished step ran again");

            scenario.run(3, &format!("runs delete {}", text(&failed["id"])));
            let counts = ["runs", "steps", "signals", "waits"].map(|table| format!("(SELECT count(*) FROM {table})"));
            let counts = scenario.hub.select(&format!("SELECT '' || {}", counts.join(" || ")));
            assert!(counts == "1100" || command == 3 && counts == "2300", "{case}: {counts}");
            if !scenario.has_crashed {
                assert!(point > 2, "crash points exist in debug builds only");
                break;
            }
        }
    }
}

#[test]
fn a_signal_that_finds_its_wait_survives_a_crash_at_every_write() {
    assert_survives_every_crash("flows/f.lua", LUA, "error 'bug'", ["f", "send"]);
}

#[test]
fn a_signal_that_comes_first_survives_a_crash_at_every_write() {
    assert_survives_every_crash("flows/f.rhai", RHAI, "throw \"bug\";", ["send", "f"]);
}
