//! Reloading a hub while a client is connected.

mod consistency;
mod mistakes;
mod saving;

use crate::support::*;

/// The source of a tool `x` that returns `text`.
fn x_returning(text: &str) -> String {
    tool("x", "", &format!("'{text}'"))
}

/// Waits until calling `tool` gives exactly `expected`.
#[track_caller]
fn wait_for_result(client: &mut McpClient, tool: &str, expected: &str) {
    eventually(&format!("{tool} returns {expected:?}"), || client.text(tool) == expected);
}

/// Waits until the server has loaded everything that was written before this call.
fn wait_for_reload(hub: &TestHub, client: &mut McpClient) {
    let mark = fastrand::u64(..).to_string();
    let expression = format!("'{mark}'");
    hub.write("tools/mark.lua", &(tool("mark", "", &expression) + "agent 'marker' {}"));
    // A client that acts as the agent `a` cannot call the global tool.
    hub.write("agents/a/mark.lua", &tool("own_mark", "", &expression));
    eventually("the mark is loaded", || client.text("mark") == mark || client.text("own_mark") == mark);
}

/// A tool that returns a module's value, a file's text and a variable, and a file that logs each time it is loaded.
fn hub_with_dependencies() -> TestHub {
    let x = tool("x", "uses = { env = { 'A' } },", "require 'm' .. note .. ctx.env.A");
    TestHub::new(&[
        ("tools/x.lua", &format!("local note = file 'note.md'\n{x}")),
        ("lib/m.lua", "return 'm1'"),
        ("tools/note.md", "n1"),
        (".env", "A=a1"),
        ("tools/y.lua", "print 'y loads'"),
    ])
}
