//! Granting and revoking permissions, what can be restricted, and what happens when a guard cannot be checked.

use super::{VAULT_CONTENT, vault_hub};
use crate::support::*;

#[test]
fn explain_names_the_grant_that_would_allow_the_call() {
    let explanation = vault_hub().json("explain vault --as ana");
    assert_eq!(explanation["allowed"], false);
    assert_snapshot!(text(&explanation["reason"]), @r#"
    "vault" is restricted: ana does not have `finance`
      help: to allow it, run `hubrun grant ana finance`
    "#);
}

#[test]
fn a_grant_and_a_revocation_apply_to_a_connected_client_at_once() {
    let hub = vault_hub();
    let mut client = McpClient::new(&hub, "--as ana");

    hub.ok("grant ana finance");
    assert_eq!(client.text("vault"), VAULT_CONTENT);
    client.notification("notifications/tools/list_changed");

    hub.ok("revoke ana finance");
    assert_snapshot!(client.text("vault"), @r#"there is no tool "vault""#);
    client.notification("notifications/tools/list_changed");
}

#[test]
fn people_lists_who_has_a_permission() {
    let hub = vault_hub();
    hub.ok("grant ana finance");
    assert_eq!(hub.json("people"), json!([{ "name": "ana", "permissions": ["finance"], "tokens": [] }]));
}

#[test]
fn granting_a_misspelled_permission_suggests_the_right_one() {
    assert_snapshot!(vault_hub().run("grant ana finanse"), @r"
    exit code: 0
    --- stdout
    ana now has `finanse`
    --- stderr
    warning: nothing in the hub uses the permission `finanse`
      help: did you mean `finance`?
      help: the permissions of this hub and its built-in tools are `admin`, `finance`, `shell`, `write`
      help: the name comes first; to undo this, run `hubrun revoke ana finanse`
    ");
}

/// The agent `a`, the team `t` and the flow `f` need the permission `p`, which `ana` has.
fn hub_with_restricted_scopes() -> TestHub {
    let definitions = r#"
        agent 'a' { tools = { 'x' }, restricted = 'p' }
        team 't' { restricted = 'p' }
        flow 'f' { description = 'd', restricted = 'p', run = function() end }"#;
    let hub = TestHub::new(&[("tools/x.lua", &tool("x", "", "1")), ("tools/scopes.lua", definitions)]);
    hub.ok("grant ana p");
    hub
}

#[test]
fn calling_as_a_restricted_agent_team_or_flow_needs_the_permission() {
    let hub = hub_with_restricted_scopes();
    let mut refusals = String::new();
    for scope in ["--agent a", "--team t", "--flow f"] {
        refusals += &hub.run(&format!("call x {scope}")).assert_exit_code(3).stderr;
        assert_eq!(hub.ok(&format!("call x {scope} --as ana")), "1");
    }
    assert_snapshot!(refusals, @r#"
    error: agent "a" is restricted: local does not have `p`
      help: to allow it, run `hubrun grant local p`
    error: team "t" is restricted: local does not have `p`
      help: to allow it, run `hubrun grant local p`
    error: flow "f" is restricted: local does not have `p`
      help: to allow it, run `hubrun grant local p`
    "#);
}

#[test]
fn starting_a_restricted_flow_needs_the_permission() {
    let hub = hub_with_restricted_scopes();
    assert_snapshot!(hub.run("flow f"), @r#"
    exit code: 3
    --- stderr
    error: "flow__f" is restricted: local does not have `p`
      help: to allow it, run `hubrun grant local p`
    "#);
    hub.ok("flow f --as ana");
}

#[test]
fn a_script_can_ask_whether_its_caller_has_a_permission() {
    let hub = TestHub::new(&[("tools/x.lua", &tool("x", "", "ctx.can 'p'"))]);
    hub.ok("grant ana p");
    assert_eq!(hub.ok("call x"), "false");
    assert_eq!(hub.ok("call x --as ana"), "true");
}

#[test]
fn only_restricted_tools_can_read_the_restricted_env_file() {
    let reader = |name| tool(name, "uses = { env = { 'PAY' } },", "ctx.env.PAY or 'unset'");
    let hub = TestHub::new(&[
        ("restricted/.env", "PAY=there"),
        ("restricted/p.lua", &reader("inner")),
        ("tools/a.lua", &reader("outer")),
    ]);
    hub.ok("grant local p");
    assert_eq!(hub.ok("call inner"), "there");
    assert_eq!(hub.ok("call outer"), "unset");
}

#[test]
fn a_restricted_folder_inside_tools_restricts_its_tools() {
    let hub = TestHub::new(&[("tools/restricted/finance.lua", &tool("x", "", "1"))]);
    assert_snapshot!(hub.run("call x"), @r#"
    exit code: 3
    --- stderr
    error: "x" is restricted: local does not have `finance`
      help: to allow it, run `hubrun grant local finance`
    "#);
}

#[test]
fn deleting_a_restricted_agents_file_does_not_expose_its_tools() {
    let hub = TestHub::new(&[
        ("agents/pay/agent.lua", "agent 'pay' { restricted = 'p' }"),
        ("agents/pay/wire.lua", &tool("wire", "", "1")),
    ]);
    let mut client = McpClient::new(&hub, "--agent pay");
    std::fs::remove_file(hub.path("agents/pay/agent.lua")).unwrap();
    client.process.wait_for_log("reloaded agents/pay/agent.lua");
    assert_snapshot!(client.text("wire"), @r#"there is no agent "pay""#);
}

/// `local` may call the restricted tool `guarded`, which creates the file `touched`. `open` has no guard.
fn hub_with_a_guarded_write() -> TestHub {
    let guarded = tool("guarded", "uses = { write = { '.' } },", "ctx.files.write('touched', '')");
    let hub = TestHub::new(&[("restricted/p.lua", &guarded), ("tools/a.lua", &tool("open", "", "'fine'"))]);
    hub.ok("grant local p");
    hub
}

/// The last line of stderr. The lines before it are the hub's log.
#[track_caller]
fn denial_of_guarded_call(hub: &TestHub) -> String {
    let output = hub.run("call guarded").assert_exit_code(3);
    output.stderr.lines().last().unwrap().to_owned()
}

#[test]
fn a_guarded_call_does_not_run_when_it_cannot_be_audited() {
    let _sqlite = sqlite_only();
    let hub = hub_with_a_guarded_write();
    let fail_every_insert = "CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'disk is full'); END";
    hub.sqlite().execute_batch(fail_every_insert).unwrap();
    assert_snapshot!(denial_of_guarded_call(&hub), @"error: a guarded call runs only after it is written to the audit log: the hub's database cannot be used: disk is full");
    assert!(!hub.path("touched").exists());
}

#[test]
fn a_damaged_database_stops_only_guarded_calls() {
    let _sqlite = sqlite_only();
    let hub = hub_with_a_guarded_write();
    hub.write(".hubrun/hub.db", &"not a database".repeat(100));
    assert_snapshot!(denial_of_guarded_call(&hub), @r#"error: "guarded" is restricted: the hub's database cannot be used: file is not a database"#);
    assert!(!hub.path("touched").exists());
    assert_eq!(hub.ok("call open"), "fine");
}
