//! A connector's process: its environment, failures, restarts and end.

use super::{NOT_RETRIED, connector, hub, relaying_hub, server_events};
use crate::support::*;

/// `mute` never answers, and `late` fails until the file `ready` exists.
const UNRELIABLE: &str = r#"
mcp "mute" { command = "sleep", args = { 600 }, relay = true }
mcp "late" {
  command = "sh",
  args = { "-c", "[ -e ready ] && exec python3 server.py late; echo not ready >&2" },
  relay = true,
}"#;

/// It starts a background process, and writes its id to the file `child`.
const WITH_CHILD: &str = r#"
mcp "s" {
  command = "sh",
  args = { "-c", "sleep 600 & echo $! > child; python3 server.py one" },
  env = { KEY = "${TOKEN}" },
  relay = true,
}"#;

fn hub_with_child_process() -> TestHub {
    hub(&[(".env", "TOKEN=t0ken-value\nOTHER=1"), ("connectors/s.lua", WITH_CHILD)])
}

#[track_caller]
fn child_id(hub: &TestHub) -> String {
    let id = hub.read("child");
    assert!(!id.is_empty(), "the connector did not start its child");
    id
}

#[test]
fn a_call_that_crashes_the_server_is_not_retried_and_the_server_restarts() {
    let hub = relaying_hub();
    let mut client = McpClient::new(&hub, "");
    assert_contains(&client.text("mcp__s__order"), NOT_RETRIED);
    assert_eq!(client.text("mcp__s__say"), "one:say");
    assert_eq!(server_events(&hub), ["start-one", "order", "start-one"]);
    assert_eq!(column(&hub.json("audit --tool mcp__s__order"), "outcome"), ["unknown"]);
}

// One test, because the client's first listing waits for the server that never answers.
#[test]
fn a_server_that_hangs_blocks_neither_a_working_one_nor_the_retry_of_a_failed_one() {
    let hub = hub(&[("connectors/s.lua", &connector("s", "one", "relay = true")), ("connectors/more.lua", UNRELIABLE)]);
    let mut client = McpClient::new(&hub, "");
    assert_eq!(client.text("mcp__s__say"), "one:say");
    assert_contains(&client.text("mcp__late__say"), r#"saying "not ready""#);
    hub.write("ready", "");
    client.until("mcp__late__say", "late:say");
}

#[test]
fn a_server_gets_only_the_variables_that_its_connector_declares() {
    // The reply is KEY, OTHER and the server's process id.
    let reply = hub_with_child_process().ok("call mcp__s__env");
    assert_eq!(reply.rsplit_once(' ').unwrap().0, "[secret] None");
}

#[test]
fn a_servers_stderr_is_logged_with_secrets_masked() {
    let hub = hub_with_child_process();
    hub.ok("call mcp__s__env");
    assert_contains(&hub.read(".hubrun/logs/s.log"), "starting with [secret]\n");
}

#[test]
fn a_servers_children_end_with_the_command() {
    let hub = hub_with_child_process();
    hub.ok("call mcp__s__env");
    let child = child_id(&hub);
    eventually("the server's child has ended", || !is_running(&child));
}

#[test]
fn a_server_survives_a_reload_and_ends_when_its_connector_is_removed() {
    let hub = hub_with_child_process();
    let mut client = McpClient::new(&hub, "");
    let reply = client.text("mcp__s__env");
    let server = reply.strip_prefix("[secret] None ").unwrap();

    hub.write("connectors/s.lua", &format!("{WITH_CHILD} {}", tool("added", "", "'reloaded'")));
    client.until("added", "reloaded");
    assert_eq!(client.text("mcp__s__env"), reply);

    let child = child_id(&hub);
    std::fs::remove_file(hub.path("connectors/s.lua")).unwrap();
    eventually("the server and its child have ended", || !is_running(server) && !is_running(&child));
}
