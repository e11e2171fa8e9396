//! Connectors, agents and teams that are declared in JSON or Markdown.

use super::{connector, hub, without_schema_warnings};
use crate::support::*;

/// VS Code's format, with a comment, trailing commas, an unknown field and two invalid entries.
const VS_CODE_SERVERS: &str = r#"{
  // servers
  "inputs": [],
  "servers": {
    "my.server": { "type": "stdio", "command": "python3", "args": ["${workspaceFolder}/server.py", "${env:WORD}",], "alwaysAllow": [], },
    "bad": { "args": [] },
    "typo": { "command": "python3", "restriced": "p" },
  },
}"#;

fn as_saved_on_windows(content: &str) -> String {
    format!("\u{feff}{}", content.replace('\n', "\r\n"))
}

fn vs_code_hub() -> TestHub {
    hub(&[("connectors/.mcp.json", &as_saved_on_windows(VS_CODE_SERVERS)), (".env", "WORD=code")])
}

fn hub_with_agent_files() -> TestHub {
    hub(&[
        ("connectors/s.lua", &connector("s", "one", "tools = { 'say' }")),
        ("connectors/other.lua", &connector("other", "two", "tools = { 'say' }")),
        ("tools/a.lua", &[tool("read_file", "", "1"), tool("x", "", "1")].concat()),
        ("agents/json/agent.json", r#"{ "name": "json", "allowed_tools": ["Read"], "mcpServers": ["s"] }"#),
        ("agents/json/system.md", "Be brief."),
        ("agents/text/AGENTS.md", "---\ndescription: d\ntools: x, Read\n---\nBe kind."),
        ("AGENTS.md", "The default agent."),
        ("teams/t/team.json", r#"{ "lead": "json", "members": ["text"], "restricted": "p" }"#),
    ])
}

#[test]
fn a_vs_code_entry_works_beside_invalid_ones() {
    assert_eq!(vs_code_hub().ok("call mcp__my_server__say"), "code:say");
}

#[test]
fn an_entry_with_a_misspelled_guard_cannot_be_called() {
    let output = vs_code_hub().run("call mcp__typo__say").assert_exit_code(3);
    // The warnings before the error repeat what `check` reports.
    let (_, error) = output.stderr.split_once("\nerror: ").unwrap();
    assert_snapshot!(error, @r#"
    "mcp__typo__say" is disabled: server "typo" has no field `restriced`
      --> connectors/.mcp.json:7
      help: did you mean `restricted`?
    "#);
}

#[test]
fn check_reports_each_entrys_problem_with_its_line() {
    assert_snapshot!(vs_code_hub().run("check"), @r#"
    exit code: 1
    --- stdout
    2 errors, 3 warnings
    --- stderr
    error: server "bad": it needs either a `command` or a `url`
      --> connectors/.mcp.json:6

    error: server "typo" has no field `restriced`
      --> connectors/.mcp.json:7
      help: did you mean `restricted`?

    warning: server "my.server" has no field `alwaysAllow`
      --> connectors/.mcp.json:5
      help: its fields are `disabled`, `restricted`, `approval`, `command`, `url`, `cwd`, `args`, `env`, `headers`, `transport`, `oauth`, `tools`, `disabled_tools`, `relay`, `prefix`, `timeout`, `enabled`, `prompts`, `resources`, `per_user`, `$schema`

    warning: "mcp__typo" is disabled: server "typo" has no field `restriced`
      --> connectors/.mcp.json:7
      help: did you mean `restricted`?

    warning: "mcp__bad" is disabled: server "bad": it needs either a `command` or a `url`
      --> connectors/.mcp.json:6
    "#);
}

#[test]
fn another_clients_file_is_never_rewritten() {
    let hub = vs_code_hub();
    for line in ["call mcp__my_server__say", "call mcp__typo__say", "check"] {
        hub.run(line);
    }
    assert_eq!(hub.read("connectors/.mcp.json"), as_saved_on_windows(VS_CODE_SERVERS));
}

#[test]
fn check_accepts_agents_and_teams_in_json_and_markdown() {
    assert_snapshot!(hub_with_agent_files().run("check"), @r"
    exit code: 0
    --- stdout
    ok: 8 files, 0 warnings
    ");
}

#[test]
fn agent_json_lists_an_agents_tools_and_connectors() {
    assert_eq!(column(&hub_with_agent_files().json("tools --agent json"), "name"), ["mcp__s__say", "read_file"]);
}

#[test]
fn system_md_gives_an_agents_instructions() {
    let hub = hub_with_agent_files();
    let response = McpClient::start(&hub, "--agent json").request("initialize", McpClient::hello());
    assert_eq!(response["result"]["instructions"], "Be brief.");
}

#[test]
fn the_front_matter_of_agents_md_lists_an_agents_tools() {
    assert_eq!(column(&hub_with_agent_files().json("tools --agent text"), "name"), ["read_file", "x"]);
}

#[test]
fn the_agent_in_the_top_level_agents_md_can_use_a_connector_without_listing_it() {
    assert_eq!(hub_with_agent_files().ok("call mcp__other__say --agent default"), "two:say");
}

#[test]
fn team_json_can_restrict_a_team() {
    assert_snapshot!(without_schema_warnings(hub_with_agent_files().run("tools --team t")), @r#"
    exit code: 3
    --- stderr
    error: team "t" is restricted: local does not have `p`
      help: to allow it, run `hubrun grant local p`
    "#);
}
