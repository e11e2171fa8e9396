//! The built-in tools.

mod files;
mod knowledge;
mod web;

use crate::support::*;

/// The value of a call that must succeed.
#[track_caller]
fn value(hub: &TestHub, tool: &str, args: Value) -> Value {
    let mut result = hub.call(tool, &args);
    assert_eq!(result["outcome"], "ok", "{result}");
    result["value"].take()
}

/// Drops the lines that point into a built-in tool's source, so that editing it does not change a snapshot.
fn without_locations(output: impl ToString) -> String {
    output.to_string().split_inclusive('\n').filter(|line| !line.contains("--> (built-in)/")).collect()
}

#[test]
fn a_global_tool_replaces_a_built_in_one() {
    let hub = TestHub::new(&[("tools/a.lua", &tool("card", "", "'mine'"))]);
    assert_eq!(hub.ok("call card"), "mine");
}

#[test]
fn an_agents_tool_replaces_a_built_in_one() {
    let hub = TestHub::new(&[("agents/a.lua", &format!("agent 'a' {{}} {}", tool("web_fetch", "", "'its own'")))]);
    assert_eq!(hub.ok("call web_fetch --agent a"), "its own");
}

#[test]
fn a_card_escapes_its_title_and_removes_scripts() {
    let args = json!({ "title": "<i>", "html": "<b onclick='x()'>14</b><script>x()</script>" });
    let content = value(&TestHub::new(&[]), "card", args);
    assert_eq!(content[1]["resource"]["text"], "<section><h2>&lt;i&gt;</h2><b>14</b></section>");
}

#[test]
fn a_card_is_shown_as_markdown_at_the_shell() {
    assert_eq!(TestHub::new(&[]).ok("call card html=<b>14</b>"), "**14**");
}

#[test]
fn a_card_refuses_deeply_nested_html() {
    let result = TestHub::new(&[]).call("card", &json!({ "html": "<div>".repeat(5000) }));
    assert_snapshot!(without_locations(text(&result["error"])), @"html.clean: the HTML is over 4 MB, or nests over 2000 deep");
}
