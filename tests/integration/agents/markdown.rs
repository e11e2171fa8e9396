//! Scheduled tasks and evals, which are Markdown files that prompt an agent.

use super::{hub, last_message};
use crate::support::*;

/// Saved as a Windows editor might: with a byte order mark, CRLF and a capitalized key.
const TASK: &str = "\u{feff}---\r\nSchedule: \"0 7 * * *\"\r\nagent: night\r\n---\r\n\r\nheld({})\r\n";

/// Its prompt would break out of a Lua string if it were not escaped.
const DISABLED_TASK: &str = r#"---
schedule: 0 7 * * *
enabled: no
---
something else ]] " require"#;

const PASSING_EVAL: &str = r"---
expect_tools: [open]
contains: OPEN TO ana
run_as: ana
tags: a, b
---
## Prompt
hi
## Criteria
Is polite";

const FAILING_EVAL: &str = r"---
expect_tools: other
forbid_tools: [op*]
not_contains: [local]
---
# prompt
hi
# Criteria
Is short";

fn hub_with_task(task: &str) -> TestHub {
    let hub = hub(&MockModel::start(), "agent 'night' { tools = { 'held' } }");
    hub.write("tools/held.lua", &tool("held", "approval = { by = 'finance' },", "ctx.caller.name"));
    hub.write("schedule/count.md", task);
    hub
}

/// As an agent, its model calls `open` and repeats the result. As a judge, it passes only "Is polite".
fn hub_with_evals(files: &[(&str, &str)]) -> TestHub {
    let model = MockModel::with(|request| {
        let last = last_message(request);
        if request["tools"].is_null() {
            json!({ "pass": text(&last["content"]).contains("Is polite"), "reason": "rude" }).to_string()
        } else if last["role"] == "tool" {
            text(&last["content"]).into()
        } else {
            "open({})".into()
        }
    });
    let hub = hub(&model, "");
    for (path, content) in files {
        hub.write(path, content);
    }
    hub
}

#[test]
fn a_task_is_scheduled_under_its_own_principal() {
    assert_eq!(column(&hub_with_task(TASK).json("schedules"), "run_as"), ["workflow:md:count"]);
}

#[test]
fn a_task_waits_for_approval_and_resumes_even_if_it_was_edited_and_disabled() {
    let hub = hub_with_task(TASK);
    let run = hub.run("schedules run count --json").assert_exit_code(4).json();
    assert_eq!(run["status"], "waiting");

    hub.write("schedule/count.md", DISABLED_TASK);
    hub.ok("grant ben finance");
    hub.approve_all();
    assert_eq!(hub.json(&format!("runs show {}", text(&run["id"])))["value"], "got: workflow:md:count");
    assert_eq!(hub.json("schedules"), json!([]));
}

#[test]
fn check_points_at_a_tasks_invalid_schedule() {
    let hub = hub_with_task("---\nagent: night\nschedule: 99 7 * * *\n---\nhi");
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: `schedule` of flow "count": "99 7 * * *" is not a cron expression: Component error: Number out of bounds.
      --> schedule/count.md:3
      help: it has five fields, minute hour day month weekday, as in "30 2 * * 1-5"
    "#);
}

#[test]
fn eval_fails_if_there_are_no_evals() {
    assert_snapshot!(hub_with_evals(&[]).run("eval"), @r"
    exit code: 2
    --- stderr
    error: there are no evals to run
      help: an eval is a file evals/NAME.md with a `## Prompt`
    ");
}

#[test]
fn a_tag_selects_the_evals_to_run() {
    let hub = hub_with_evals(&[("evals/good.md", PASSING_EVAL), ("evals/bad.md", FAILING_EVAL)]);
    // The table is not compared, because it has a column of timings.
    assert_eq!(hub.ok("eval --tag b").lines().last(), Some("1 of 1 passed"));
}

#[test]
fn a_failing_eval_lists_every_unmet_expectation() {
    let hub = hub_with_evals(&[("evals/good.md", PASSING_EVAL), ("evals/bad.md", FAILING_EVAL)]);
    let results = hub.run("eval --json").assert_exit_code(1).json();
    assert_eq!(
        results[0]["failures"],
        json!([
            "other was not called",
            "open was called",
            "the answer contains \"local\"",
            "the model judge says: rude"
        ])
    );
}

#[test]
fn check_suggests_the_right_name_for_an_evals_misspelled_field() {
    let hub = hub_with_evals(&[("evals/bad.md", "---\nforbid_tool: x\n---\n## Prompt\nhi")]);
    assert_snapshot!(hub.run("check"), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: the front matter has no field `forbid_tool`
      --> evals/bad.md:2
      help: did you mean `forbid_tools`?
      help: its fields are `expect_tools`, `forbid_tools`, `contains`, `not_contains`, `agent`, `run_as`, `tags`, `timeout`, `name`, `description`
    ");
}
