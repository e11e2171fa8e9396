//! Agents, on a mock model that makes the calls that its prompt spells out.

mod asking;
mod chat_api;
mod conversations;
mod delegation;
mod held_calls;
mod markdown;
mod providers;
mod retries;
mod usage;

use crate::support::*;

/// A hub with the tools `open`, `other` and the restricted `vault`, and whatever `script` declares.
fn hub(model: &MockModel, script: &str) -> TestHub {
    let tools = [
        tool("open", "", "'open to ' .. ctx.caller.name"),
        tool("vault", "restricted = 'finance',", "'gold'"),
        tool("other", "", "'other'"),
    ];
    model.behind(TestHub::new(&[("tools/all.lua", &tools.concat()), ("tools/more.lua", script)]))
}

/// The text of the answer to a `hubrun ask` that must succeed.
#[track_caller]
fn answer(hub: &TestHub, flags: &str, prompt: &str) -> String {
    text(&hub.ask(flags, prompt).assert_exit_code(0).json()["text"]).to_owned()
}

fn messages(request: &Value) -> &[Value] {
    request["messages"].as_array().unwrap()
}

fn last_message(request: &Value) -> &Value {
    messages(request).last().unwrap()
}
