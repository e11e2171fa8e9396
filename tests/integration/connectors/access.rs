//! Who may use a connector's tools: filters, relaying, allowlists, guards and scopes.

use super::{connector, hub, server_events, without_schema_warnings};
use crate::support::*;

const AGENTS: &str = r#"
agent "star" { tools = { "*" } }
agent "whole" { tools = { "mcp__s" } }
agent "part" { tools = { "mcp__s__env" } }
"#;

/// It has the connectors `s` (filtered, with one tool relayed), `off` (disabled) and `vault` (guarded).
fn hub_with_three_connectors() -> TestHub {
    hub(&[
        ("connectors/s.lua", &connector("s", "one", "tools = { 'say', 'env', 'a?b' }, relay = { 'say' }")),
        ("connectors/off.lua", &connector("off", "off", "enabled = false")),
        ("connectors/vault.lua", &connector("vault", "vault", "restricted = 'p', approval = true")),
        ("connectors/agents.lua", AGENTS),
        ("tools/wrap.lua", &override_tool("mcp__s__say", "", "base() .. '!'")),
        ("tools/via.lua", &tool("via", "uses = { tools = { 'mcp__s' } },", "ctx.tools.mcp__s__a_b()")),
    ])
}

/// The global connector `s` is restricted. Team `a` has its own `s`, and team `b` has one that cannot start.
fn hub_with_team_connectors() -> TestHub {
    let working = json!({ "command": "python3", "args": ["server.py", "narrow"], "tools": ["say"] });
    hub(&[
        ("connectors/s.lua", &connector("s", "wide", "restricted = 'p'")),
        ("connectors/teams.lua", "team 'a' {} team 'b' {}"),
        ("teams/a/tools/mcp-servers.json", &json!({ "mcpServers": { "s": working } }).to_string()),
        ("teams/b/tools/mcp-servers.json", &json!({ "mcpServers": { "s": { "command": "${UNSET}" } } }).to_string()),
    ])
}

#[test]
fn an_override_wraps_a_connectors_tool() {
    assert_eq!(hub_with_three_connectors().ok("call mcp__s__say"), "one:say!");
}

#[test]
fn a_call_starts_only_the_connector_that_it_needs() {
    let hub = hub_with_three_connectors();
    hub.ok("call mcp__s__say");
    assert_eq!(server_events(&hub), ["start-one"]);
}

#[test]
fn a_restricted_connector_is_not_started_for_a_caller_without_the_permission() {
    let hub = hub_with_three_connectors();
    assert_snapshot!(hub.run("call mcp__vault__say"), @r#"
    exit code: 3
    --- stderr
    error: "mcp__vault__say" is restricted: local does not have `p`
      help: to allow it, run `hubrun grant local p`
    "#);
    assert!(server_events(&hub).is_empty());
}

#[test]
fn a_connector_with_approval_holds_its_calls() {
    let hub = hub_with_three_connectors();
    hub.ok("grant local p");
    assert_snapshot!(without_schema_warnings(hub.run("call mcp__vault__say")), @r#"
    exit code: 4
    --- stderr

    "mcp__vault__say" needs approval:

    waiting: "mcp__vault__say" waits for approval [id] by you, in person
      help: `hubrun approve [id]` approves it; then repeat this call with the same arguments
    "#);
}

#[test]
fn a_disabled_connector_is_not_started() {
    let hub = hub_with_three_connectors();
    assert_snapshot!(hub.run("call mcp__off__say"), @r#"
    exit code: 3
    --- stderr
    error: "mcp__off__say" is disabled: its `enabled` is false
      --> connectors/off.lua:1
    "#);
    assert!(server_events(&hub).is_empty());
}

#[test]
fn a_tool_outside_the_connectors_filter_does_not_exist() {
    assert_snapshot!(without_schema_warnings(hub_with_three_connectors().run("call mcp__s__fails")), @r#"
    exit code: 3
    --- stderr
    error: there is no tool "mcp__s__fails"
    "#);
}

#[test]
fn check_accepts_references_to_a_connectors_tools() {
    assert_snapshot!(hub_with_three_connectors().run("check"), @r#"
    exit code: 0
    --- stdout
    ok: 7 files, 1 warning
    --- stderr
    warning: "mcp__off" is disabled: its `enabled` is false
      --> connectors/off.lua:1
    "#);
}

#[test]
fn a_client_gets_only_relayed_tools_although_a_script_can_use_the_others() {
    let hub = hub_with_three_connectors();
    let mut client = McpClient::new(&hub, "");
    client.until("via", "one:a_b");
    assert_eq!(client.names(), ["mcp__s__say", "via"]);
    assert_snapshot!(client.text("mcp__s__env"), @r#"
    there is no tool "mcp__s__env"
      help: did you mean `mcp__s__say`?
    "#);
}

#[test]
fn a_glob_in_an_allowlist_does_not_match_a_connector() {
    assert_snapshot!(hub_with_three_connectors().run("call mcp__s__say --agent star"), @r#"
    exit code: 3
    --- stderr
    error: agent "star" does not list "mcp__s__say"
      --> connectors/agents.lua:2
      help: to allow it, add "mcp__s__say" to the agent's `tools`
    "#);
}

#[test]
fn an_agent_that_lists_a_connector_can_call_its_tools() {
    assert_eq!(hub_with_three_connectors().ok("call mcp__s__say --agent whole"), "one:say!");
}

#[test]
fn an_agent_that_lists_one_tool_of_a_connector_can_call_only_that_one() {
    let hub = hub_with_three_connectors();
    let reply = hub.ok("call mcp__s__env --agent part");
    assert!(reply.starts_with("None None "), "{reply}");
    assert_snapshot!(hub.run("call mcp__s__say --agent part"), @r#"
    exit code: 3
    --- stderr
    error: agent "part" does not list "mcp__s__say"
      --> connectors/agents.lua:4
      help: to allow it, add "mcp__s__say" to the agent's `tools`
    "#);
}

#[test]
fn a_narrower_connector_keeps_the_guard_of_the_wider_one() {
    assert_snapshot!(hub_with_team_connectors().run("call mcp__s__say --team a"), @r#"
    exit code: 3
    --- stderr
    error: "mcp__s__say" is restricted: local does not have `p`
      help: to allow it, run `hubrun grant local p`
    "#);
}

#[test]
fn a_narrower_connector_replaces_all_tools_of_the_wider_one() {
    let hub = hub_with_team_connectors();
    hub.ok("grant local p");
    assert_eq!(hub.ok("call mcp__s__say"), "wide:say");
    assert_eq!(hub.ok("call mcp__s__say --team a"), "narrow:say");
    assert_eq!(hub.names("--team a"), ["mcp__s__say"]);
}

#[test]
fn a_narrower_connector_that_cannot_start_does_not_fall_back_to_the_wider_one() {
    let hub = hub_with_team_connectors();
    hub.ok("grant local p");
    assert_eq!(hub.ok("call mcp__s__say"), "wide:say");
    assert_snapshot!(hub.run("call mcp__s__say --team b"), @r#"
    exit code: 3
    --- stderr
    error: "mcp__s__say" is disabled: the variable UNSET is not set
      --> teams/b/tools/mcp-servers.json:1
      help: set UNSET in .env or in the environment
    "#);
}
