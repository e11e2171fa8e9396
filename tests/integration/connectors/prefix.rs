//! `prefix = false`, which keeps a server's own tool names.

use super::scripted::scripted_hub;
use crate::support::*;

#[test]
fn a_tool_is_called_by_its_own_name() {
    let hub = scripted_hub("prefix = false, relay = true", json!({}));
    assert_eq!(hub.ok("call find"), "found");
    assert_eq!(McpClient::stateless(&hub).text("find"), "found");
}

#[test]
fn the_connectors_guard_still_applies() {
    let hub = scripted_hub("prefix = false, restricted = 'finance'", json!({}));
    assert_eq!(hub.run("call find --as ana --json").json()["outcome"], "denied");
}

#[test]
fn an_override_wraps_it_by_that_name() {
    let hub = scripted_hub("prefix = false", json!({}));
    hub.write("tools/a.lua", &override_tool("find", "", "base(args) .. '!'"));
    assert_eq!(hub.ok("call find"), "found!");
}

#[test]
fn a_server_cannot_take_the_name_of_one_of_the_hubs_tools() {
    let hub = scripted_hub("prefix = false, relay = true", json!({}));
    hub.write("tools/a.lua", &tool("find", "", "'ours'"));
    let mut client = McpClient::stateless(&hub);
    client.names();
    assert_eq!(client.text("find"), "ours");
    client.process.wait_for_log("because that name is taken");
}

#[test]
fn check_warns_of_an_override_that_it_cannot_match_to_a_tool() {
    let hub = scripted_hub("prefix = false", json!({}));
    hub.write("tools/a.lua", "override 'fnd' { restricted = 'finance' }");
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 0
    --- stdout
    ok: 3 files, 1 warning
    --- stderr
    warning: override "fnd" has no tool to wrap, unless a connector has one of that name
      --> tools/a.lua:1
      help: if it is a connector's, list it in that connector's `tools`
    "#);
}
