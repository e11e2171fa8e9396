//! Hubzoid's, Nebflow's and Claude Code's files, as those programs write them.

use crate::support::*;

const GREETER: &str = "---\nname: greeter\ndescription: Greets.\ntools: Read, Grep\n---\nSay hello.\n";

fn without_hub_file(files: &[(&str, &str)]) -> TestHub {
    let hub = TestHub::new(files);
    std::fs::remove_file(hub.path("hub.lua")).unwrap();
    hub
}

/// Includes the built-in tools.
fn tool_names(hub: &TestHub, flags: &str) -> Vec<String> {
    column(&hub.json(&format!("tools {flags}")), "name")
}

#[test]
fn a_named_folder_with_another_programs_file_is_a_hub_named_after_the_folder() {
    for file in [("AGENTS.md", "Be brief."), ("nebflow.json", "{}")] {
        let hub = without_hub_file(&[file]);
        let response = McpClient::start(&hub, "--hub .").request("initialize", McpClient::hello());
        assert_eq!(response["result"]["serverInfo"]["title"], "desk");
    }
}

#[test]
fn such_a_folder_is_not_a_hub_unless_it_is_named() {
    let hub = without_hub_file(&[("AGENTS.md", "Be brief.")]);
    assert_snapshot!(CommandOutput::of(hub.program(env!("CARGO_BIN_EXE_hubrun")).arg("check")), @r"
    exit code: 2
    --- stderr
    error: there is no hub.lua in this folder or any above it
      help: to use this folder as a hub, add `--hub .`
    ");
}

#[test]
fn a_markdown_file_in_agents_is_an_agent() {
    let hub = TestHub::new(&[("agents/greeter.md", GREETER)]);
    assert_eq!(tool_names(&hub, "--agent greeter"), ["grep_files", "read_file"]);
}

#[test]
fn a_markdown_file_that_a_script_reads_is_not_an_agent() {
    let script = "agent 'clerk' { instructions = file 'greeter.md' }";
    let hub = TestHub::new(&[("agents/greeter.md", GREETER), ("agents/clerk.lua", script)]);
    assert_snapshot!(hub.run("tools --agent greeter"), @r#"
    exit code: 3
    --- stderr
    error: there is no agent "greeter"
    "#);
}

#[test]
fn a_broken_markdown_agent_fails_check_and_leaves_the_hub_running() {
    let hub = TestHub::new(&[("agents/greeter.md", "---\ntools: [\n---\nHi."), ("tools/a.lua", &tool("a", "", "1"))]);
    assert_eq!(hub.ok("call a"), "1");
    assert_snapshot!(hub.run("check"), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: the front matter is not YAML: did not find expected node content at line 3 column 1, while parsing a flow node
      --> agents/greeter.md:3
      help: put a value that has `*` or `:` in it in quotes
    ");
}

#[test]
fn claude_codes_front_matter_sets_tools_and_delegates() {
    let lead = "---\ndescription: Use when: the user asks.\ntools: Agent(shop:greeter), Read, Bash\n\
                disallowedTools: Bash\nmaxTurns: 3\n---\nLead.";
    let hub = TestHub::new(&[("agents/greeter.md", GREETER), ("agents/lead.md", lead)]);
    assert_eq!(tool_names(&hub, "--agent lead"), ["agent__greeter", "read_file"]);
    assert_eq!(hub.json("check")["warnings"], json!([]));
}

#[test]
fn a_pattern_for_arguments_grants_nothing_and_fails_check() {
    let hub = TestHub::new(&[("agents/git.md", "---\ndescription: Commits.\ntools: Bash(git *)\n---\nCommit.")]);
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: agent "git" lists `Bash(git *)`, which matches no tool
      --> agents/git.md
      help: an allowlist cannot limit arguments; list the tool, and narrow it with an override
    "#);
}

#[test]
fn check_says_where_a_hubzoid_hub_behaves_differently() {
    let hub = without_hub_file(&[
        ("AGENTS.md", "Be brief."),
        ("agents/writer.md", "---\ndescription: Writes.\ntools: [write_artifact]\n---\nWrite."),
        ("schedule/digest.md", "---\nschedule: '0 8 * * *'\n---\nSum up."),
        ("schedule/intake.md", "---\non_webhook: alerts\n---\nTriage."),
    ]);
    assert_eq!(column(&hub.json("schedules"), "name"), ["digest"]);
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 1
    --- stdout
    1 error, 3 warnings
    --- stderr
    error: agent "writer" lists `write_artifact`, which matches no tool
      --> agents/writer.md
      help: that is one of Hubzoid's tools; the hub's own is `write_file`

    warning: the default agent cannot ask the other agents, because it does not list them
      --> AGENTS.md
      help: add `agents: [writer]` to its front matter

    warning: the task's `schedule` is in UTC, where Hubzoid uses the machine's time zone
      --> schedule/digest.md:2
      help: add a `timezone`, such as `Europe/Oslo` or `UTC`

    warning: the task's `on_webhook` is not used
      --> schedule/intake.md:2
      help: write a flow that has a `webhook`; until then, the task runs only when it is started by hand
    "#);
}

#[test]
fn a_json_file_in_tools_is_an_external_tool_only_if_it_has_a_command() {
    let hub = TestHub::new(&[
        ("tools/greet.json", r#"{"description": "Greets.", "command": "echo hello"}"#),
        ("tools/prices.json", r#"{"lamp": 24.5}"#),
    ]);
    assert_eq!(hub.ok("call greet"), "hello");
    assert_eq!(hub.ok("check"), "ok: 2 files, 0 warnings");
}

#[test]
fn a_markdown_file_in_skills_is_a_skill() {
    let skill =
        "---\nname: refund\ndescription: Use when: a customer asks.\nargument-hint: [order] [reason]\n---\nDo it.";
    let hub = TestHub::new(&[("skills/refund.md", skill)]);
    assert_eq!(hub.call("list_skills", &json!({}))["value"][0]["description"], "Use when: a customer asks.");
    assert_eq!(hub.ok("call load_skill name=refund"), "Do it.");
}

#[test]
fn built_ins_keeps_only_the_listed_tools() {
    let hub_with = |setting| TestHub::new(&[("hub.lua", &format!("hub 'desk' {{ built_ins = {setting} }}"))]);
    assert_eq!(tool_names(&hub_with("{ 'read_file' }"), ""), ["read_file"]);
    assert_eq!(tool_names(&hub_with("false"), ""), [] as [&str; 0]);
}

#[test]
fn a_misspelled_built_in_fails_check() {
    assert_snapshot!(TestHub::new(&[("hub.lua", "hub 'desk' { built_ins = { 'read_fil' } }")]).run("check"), @r#"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: the hub's `built_ins`: there is no built-in tool "read_fil"
      --> hub.lua:1
      help: did you mean `read_file`?
    "#);
}
