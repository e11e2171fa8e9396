//! What scripts use to reach a company's other systems.

mod databases;
mod email;
mod http;
mod openapi;
mod runtime_secrets;
mod tables;

use crate::support::*;

/// Returns a result's value.
#[track_caller]
fn value(result: Value) -> Value {
    assert_eq!(result["outcome"], "ok", "{result}");
    result["value"].clone()
}

#[track_caller]
fn assert_fails(result: &Value, outcome: &str, part: &str) {
    assert_eq!(result["outcome"], outcome, "{result}");
    assert_contains(text(&result["error"]), part);
}

/// A tool named `run` that has `uses`, takes any arguments and returns `expression`.
fn script(uses: &str, expression: &str) -> String {
    tool("run", &format!("schema = {{ type = 'object' }}, uses = {{ {uses} }},"), expression)
}
