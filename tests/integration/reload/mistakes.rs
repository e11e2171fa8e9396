//! Files that are broken or empty during a reload. They keep their last good version, and never widen access.

use std::fs;

use super::{hub_with_dependencies, wait_for_reload, wait_for_result, x_returning};
use crate::support::*;

fn narrow_override() -> String {
    override_tool("x", "", "'narrow'")
}

/// The tool `x` returns "wide", and the agent `a` has an override of it that returns "narrow".
fn hub_with_an_override() -> TestHub {
    let global = x_returning("wide") + "agent 'a' { tools = { 'x' } }";
    TestHub::new(&[("tools/x.lua", &global), ("agents/a/x.lua", &narrow_override())])
}

#[test]
fn a_broken_file_keeps_its_last_good_version_while_other_files_reload() {
    let hub = TestHub::new(&[("tools/x.lua", &x_returning("good"))]);
    let mut client = McpClient::new(&hub, "");
    hub.write("tools/x.lua", "tool 'x' {{");
    client.process.wait_for_log("error: tools/x.lua does not load");
    wait_for_reload(&hub, &mut client);
    assert_eq!(client.text("x"), "good");

    hub.write("tools/x.lua", &x_returning("fixed"));
    wait_for_result(&mut client, "x", "fixed");
}

#[test]
fn a_failed_reload_is_sent_to_the_notify_tool() {
    let params = "params = { event = t.string(), text = t.string(), id = t.string() },";
    let tell = tool("tell", params, "ctx.log(args.event .. ' ' .. args.id)");
    let hub = TestHub::new(&[
        ("hub.lua", &format!("hub 'desk' {{ notify = 'tell' }} {tell}")),
        ("tools/x.lua", &x_returning("good")),
    ]);
    let client = McpClient::new(&hub, "");
    hub.write("tools/x.lua", "tool 'x' {{");
    client.process.wait_for_log("tell: reload_failed tools/x.lua");
}

#[test]
fn an_emptied_module_file_or_env_file_keeps_its_last_good_version() {
    let hub = hub_with_dependencies();
    let mut client = McpClient::new(&hub, "");
    // The last good version must be the latest one, and not the one that the server started with.
    hub.write("lib/m.lua", "return 'm2'");
    hub.write("tools/note.md", "n2");
    hub.write(".env", "A=a2");
    wait_for_result(&mut client, "x", "m2n2a2");

    for path in ["lib/m.lua", "tools/note.md", ".env"] {
        hub.write(path, "");
    }
    wait_for_reload(&hub, &mut client);
    assert_eq!(client.text("x"), "m2n2a2");
}

#[test]
fn an_override_stays_while_its_file_is_empty() {
    let hub = hub_with_an_override();
    let mut client = McpClient::new(&hub, "--agent a");
    hub.write("agents/a/x.lua", "");
    client.process.wait_for_log("has become empty");
    assert_eq!(client.text("x"), "narrow");

    hub.write("agents/a/x.lua", &narrow_override());
    client.process.wait_for_log("every file loads again");
}

#[test]
fn deleting_an_override_takes_effect_only_when_every_file_loads() {
    let hub = hub_with_an_override();
    let mut client = McpClient::new(&hub, "--agent a");
    // The override moves to a file that does not load, so the deleted file has to stay in effect.
    hub.write("agents/a/moved.lua", "override 'x' {{");
    client.process.wait_for_log("agents/a/moved.lua does not load");
    fs::remove_file(hub.path("agents/a/x.lua")).unwrap();
    client.process.wait_for_log("removes an override or a guard, so it is not applied until");
    wait_for_reload(&hub, &mut client);
    assert_eq!(client.text("x"), "narrow");

    hub.write("agents/a/moved.lua", &override_tool("x", "", "'moved ' .. base()"));
    wait_for_result(&mut client, "x", "moved wide");

    fs::remove_file(hub.path("agents/a/moved.lua")).unwrap();
    wait_for_result(&mut client, "x", "wide");
}
