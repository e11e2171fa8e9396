//! `hubrun test`, which runs a hub's own tests.

mod fakes;
mod reports;
mod sandboxing;

use axum::response::IntoResponse;

use crate::support::*;

const DEFINITIONS: &str = r#"
tool "count" { description = "d", run = function(_, ctx) return ctx.store.add "n" end }
override "count" { run = function(_, _, base) return base() * 10 end }
tool "get" { description = "d", uses = { http = { "${API}" }, env = { "API" } },
  run = function(_, ctx) return ctx.http.get(ctx.env.API .. "/a", { query = { b = 1 } }).body end }
tool "touch" { description = "d", uses = { exec = { "touch" }, env = { "MARK" } },
  run = function(_, ctx) return ctx.exec { "touch", ctx.env.MARK } end }
tool "write" { description = "d", params = { path = t.string() }, uses = { write = { "/" } },
  run = function(args, ctx) ctx.files.write(args.path, "x") end }
tool "nap" { description = "d", run = function(_, ctx) ctx.sleep "20s" return ctx.now() end }
tool "ask" { description = "d", run = function(_, ctx) return ctx.elicit("?", { a = t.integer() }) end }
flow "later" { description = "d", run = function(_, job) job.sleep("rest", "2d") return "woke" end }
flow "child" { description = "d",
  run = function(_, job) job.approve "a" job.sleep("b", "1d") job.sleep("c", "1d") job.approve "d" end }
flow "parent" { description = "d", uses = { flows = { "child" } },
  run = function(_, job) job.flow "child" return "over" end }
mcp "far" { url = "${API}", transport = "http" }"#;

/// Stands for every real service: the tools' API, the connector and the model's provider.
fn real_api() -> MockServer {
    MockServer::start(|_, _| "real".into_response())
}

/// A hub with a tool for each kind of effect. Its tool `touch` creates the file `mark`.
fn hub_with_effects(api: &MockServer) -> TestHub {
    let program = r#"{ "name": "program", "description": "d", "command": "echo real" }"#;
    let hub = TestHub::new(&[("tools/all.lua", DEFINITIONS), ("tools/program/tool.json", program)]);
    let mark = hub.path("mark");
    hub.with_env("API", &api.url).with_env("MARK", mark.to_str().unwrap()).with_env("OPENAI_BASE_URL", &api.url)
}

/// Makes `body` the hub's only test, which is named "a".
fn write_test(hub: &TestHub, body: &str) {
    hub.write("tests/a_test.lua", &format!("test('a', function(desk) {body} end)"));
}

/// Runs the hub's tests, of which there must be `count`.
#[track_caller]
fn assert_tests_pass(hub: &TestHub, count: usize) {
    let report = hub.ok("test");
    assert_eq!(report.lines().last().unwrap(), format!("{count} passed, 0 failed"), "{report}");
}
