//! Mistakes in Markdown files, none of which may widen access or let a check pass unnoticed.

use crate::support::*;

fn hub_with_default_agent(markdown: &str) -> TestHub {
    TestHub::new(&[("AGENTS.md", markdown)])
}

/// The default agent's tools, when its front matter begins with `field`.
fn tools_allowed_by(field: &str) -> Vec<String> {
    let hub = hub_with_default_agent(&format!("---\n{field}\ndescription: Clerk: brief\n---\nHi"));
    column(&hub.json("tools --agent default"), "name")
}

fn check_file(path: &str, markdown: &str) -> CommandOutput {
    TestHub::new(&[(path, markdown)]).run("check")
}

#[test]
fn an_empty_tools_field_allows_no_tool() {
    for field in ["tools:", "tools:\n# - Read"] {
        assert_eq!(tools_allowed_by(field), Vec::<String>::new(), "{field}");
    }
}

#[test]
fn other_spellings_of_the_tools_field_are_allowlists_too() {
    for field in ["allowed-tools: Read", "allowedTools: [Read]"] {
        assert_eq!(tools_allowed_by(field), ["read_file"], "{field}");
    }
}

#[test]
fn an_agents_front_matter_after_a_heading_is_an_error() {
    let hub = hub_with_default_agent("# Clerk\n\n---\ntools: [Read]\n---\nHi");
    assert_snapshot!(hub.run("tools"), @r"
    exit code: 2
    --- stderr
    error: this looks like front matter, but the file does not begin with `---`
      --> AGENTS.md:3
      help: move it to the very top, between two lines of `---`
    ");
}

#[test]
fn an_agents_front_matter_that_begins_with_two_dashes_is_an_error() {
    let hub = hub_with_default_agent("--\nrestricted: finance\n---\nHi");
    assert_snapshot!(hub.run("tools"), @r"
    exit code: 2
    --- stderr
    error: this looks like front matter, but the file does not begin with `---`
      --> AGENTS.md:1
      help: move it to the very top, between two lines of `---`
    ");
}

#[test]
fn a_list_of_disallowed_tools_is_an_error() {
    let hub = hub_with_default_agent("---\ndisallowedTools: [Read]\n---\nHi");
    assert_snapshot!(hub.run("tools"), @r#"
    exit code: 2
    --- stderr
    error: `disallowedtools` of agent "default": there is no list of tools to exclude these from
      --> AGENTS.md
      help: list the allowed ones under `tools`
    "#);
}

#[test]
fn a_horizontal_rule_is_not_mistaken_for_front_matter() {
    hub_with_default_agent("# Notes\n\n---\n\nRemember: be brief.").ok("check");
}

#[test]
fn check_reports_a_list_as_a_scheduled_tasks_agent() {
    assert_snapshot!(check_file("schedule/a.md", "---\nschedule: '0 7 * * *'\nagent: [nope]\n---\nHi"), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: `agent` takes one value
      --> schedule/a.md:3
    ");
}

#[test]
fn check_reports_a_misspelled_tool_in_an_eval() {
    assert_snapshot!(check_file("evals/a.md", "---\nforbid_tools: card; curent_time\n---\n## Prompt\nHi"), @r#"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: there is no tool "curent_time"
      --> evals/a.md
      help: did you mean `current_time`?
    "#);
}

#[test]
fn check_reports_an_unknown_agent_in_an_eval() {
    assert_snapshot!(check_file("evals/a.md", "---\nagent: nope\n---\n## Prompt\nHi"), @r#"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: there is no agent "nope"
      --> evals/a.md
    "#);
}

#[test]
fn check_reports_an_unquoted_number_that_would_lose_a_digit() {
    assert_snapshot!(check_file("evals/a.md", "---\ncontains: [1.50]\n---\n## Prompt\nHi"), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: YAML reads this number as 1.5; put it in quotes
      --> evals/a.md:2
    ");
}

#[test]
fn check_reports_an_evals_front_matter_after_a_heading() {
    assert_snapshot!(check_file("evals/a.md", "# A\n---\ncontains: a\n---\n## Prompt\nHi"), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: this looks like front matter, but the file does not begin with `---`
      --> evals/a.md:2
      help: move it to the very top, between two lines of `---`
    ");
}

#[test]
fn check_reports_a_misspelled_heading_in_an_eval() {
    assert_snapshot!(check_file("evals/a.md", "## Prompt\nHi\n## Critera\nShort."), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: did you mean the heading `Criteria`, not `critera`?
      --> evals/a.md:3
    ");
}

/// It has a number and a colon in YAML lists, a prompt that begins with `#`, and an indented heading.
const LOOSELY_WRITTEN_EVAL: &str = r"---
contains: [1.5]
not_contains:
  - Error: denied
---
## Prompt
#42 costs 1.5. Error: denied
 ### Criteria
Short.";

#[test]
fn a_loosely_written_eval_is_read_as_intended() {
    let model = MockModel::start();
    let hub = model.behind(TestHub::new(&[("evals/a.md", LOOSELY_WRITTEN_EVAL)]));
    assert_eq!(hub.json("eval")[0]["failures"][0], "the answer contains \"Error: denied\"");
    assert_eq!(model.requests()[0]["messages"][1]["content"], "#42 costs 1.5. Error: denied");
}

#[test]
fn an_unknown_eval_name_is_an_error_even_beside_a_known_one() {
    let hub = MockModel::start().behind(TestHub::new(&[("evals/a.md", LOOSELY_WRITTEN_EVAL)]));
    assert_snapshot!(hub.run("eval a b"), @r#"
    exit code: 2
    --- stderr
    error: there is no eval "b"
      help: did you mean `a`?
    "#);
}
