//! Host functions against real servers, files and programs.

use std::os::unix::fs::symlink;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};

use crate::support::*;

const FETCH: &str = r#"tool "fetch" {
  description = "d",
  params = { method = t.string(), url = t.string(), options = t.any():optional() },
  uses = { http = { "${API}/v1", "${OTHER:-}" } },
  run = function(args, ctx) return ctx.http[args.method](args.url, args.options) end,
}"#;

/// Replies with the request's body and `x-key` header. `/v1/go?TARGET` redirects, and `/v1/busy` is always busy.
fn echo_server() -> MockServer {
    MockServer::start(|request, body| match request.uri.path() {
        "/v1/go" => Redirect::temporary(request.uri.query().unwrap()).into_response(),
        "/v1/busy" => (StatusCode::SERVICE_UNAVAILABLE, [("Retry-After", "0")]).into_response(),
        _ => {
            let key = request.headers.get("x-key").map(|key| key.to_str().unwrap());
            let echo = json!({ "body": body, "key": key }).to_string();
            (StatusCode::IM_A_TEAPOT, [("X-Mixed-Case", "1")], echo).into_response()
        }
    })
}

/// A hub whose `fetch` tool may use `/v1` of an echo server.
struct HttpFixture {
    hub: TestHub,
    api: MockServer,
}

impl HttpFixture {
    fn new() -> Self {
        let api = echo_server();
        Self { hub: TestHub::new(&[("tools/a.lua", FETCH)]).with_env("API", &api.url), api }
    }

    fn fetch(&self, method: &str, path: &str, options: Value) -> Value {
        let url = format!("{}{path}", self.api.url);
        self.hub.call("fetch", &json!({ "method": method, "url": url, "options": options }))
    }

    fn fetch_redirected_to(&self, target: &str) -> Value {
        self.fetch("get", &format!("/v1/go?{target}"), json!({ "headers": { "x-key": "k" } }))
    }
}

#[track_caller]
fn outcome_and_error(result: &Value) -> String {
    redact(&format!("{}: {}", text(&result["outcome"]), text(&result["error"])))
}

#[test]
fn http_sends_the_query_headers_and_json_body() {
    let http = HttpFixture::new();
    let options = json!({ "query": { "q": "a&b" }, "json": { "a": [] }, "headers": { "X-Key": "k" } });
    assert_eq!(http.fetch("post", "/v1/x", options)["value"]["json"], json!({ "body": r#"{"a":[]}"#, "key": "k" }));
    assert_eq!(http.api.seen(), ["POST /v1/x?q=a%26b"]);
}

#[test]
fn http_encodes_a_form() {
    let http = HttpFixture::new();
    assert_eq!(http.fetch("put", "/v1/x", json!({ "form": { "a": "b c" } }))["value"]["json"]["body"], "a=b+c");
    assert_eq!(http.api.seen(), ["PUT /v1/x"]);
}

#[test]
fn http_returns_an_error_status_as_a_response() {
    let response = &HttpFixture::new().fetch("post", "/v1/x", json!({}))["value"];
    assert_eq!(response["status"], 418);
    assert_eq!(response["ok"], false);
}

#[test]
fn http_returns_header_names_in_lower_case() {
    let response = &HttpFixture::new().fetch("post", "/v1/x", json!({}))["value"];
    assert_eq!(response["headers"]["x-mixed-case"], "1");
}

#[test]
fn http_returns_the_last_response_when_its_retries_run_out() {
    let http = HttpFixture::new();
    assert_eq!(http.fetch("get", "/v1/busy", json!({ "retries": 2 }))["value"]["status"], 503);
    assert_eq!(http.api.seen(), ["GET /v1/busy"; 3]);
}

#[test]
fn http_refuses_a_header_with_a_line_break() {
    let http = HttpFixture::new();
    let result = http.fetch("get", "/v1/x", json!({ "headers": { "X-Key": "a\r\nb: c" } }));
    assert_snapshot!(outcome_and_error(&result), @r#"
    error: the header "X-Key" cannot be sent: failed to parse header value
      --> tools/a.lua:5
    "#);
    assert!(http.api.seen().is_empty());
}

#[test]
fn a_url_in_uses_matches_whole_path_segments() {
    let http = HttpFixture::new();
    assert_snapshot!(outcome_and_error(&http.fetch("get", "/v10", json!({}))), @r#"
    denied: http://127.0.0.1:[port]/v10 is not in `uses.http`
      --> tools/a.lua:5
      help: to allow it, add `uses = { http = { "http://127.0.0.1:[port]" } }`
    "#);
    assert!(http.api.seen().is_empty());
}

#[test]
fn a_redirect_within_the_origin_keeps_the_headers() {
    assert_eq!(HttpFixture::new().fetch_redirected_to("/v1/x")["value"]["json"]["key"], "k");
}

#[test]
fn a_redirect_to_a_path_outside_uses_is_denied() {
    let http = HttpFixture::new();
    assert_snapshot!(outcome_and_error(&http.fetch_redirected_to("/admin")), @r#"
    denied: a redirect was not followed: http://127.0.0.1:[port]/admin is not in `uses.http`
      --> tools/a.lua:5
      help: to allow it, add `uses = { http = { "http://127.0.0.1:[port]" } }`
    "#);
    assert_eq!(http.api.seen(), ["GET /v1/go?/admin"]);
}

#[test]
fn a_redirect_to_an_origin_outside_uses_is_denied() {
    let other = echo_server();
    assert_snapshot!(outcome_and_error(&HttpFixture::new().fetch_redirected_to(&other.url)), @r#"
    denied: a redirect was not followed: http://127.0.0.1:[port]/ is not in `uses.http`
      --> tools/a.lua:5
      help: to allow it, add `uses = { http = { "http://127.0.0.1:[port]" } }`
    "#);
    assert!(other.seen().is_empty());
}

#[test]
fn a_redirect_to_another_allowed_origin_drops_the_headers() {
    let other = echo_server();
    let mut http = HttpFixture::new();
    http.hub = http.hub.with_env("OTHER", &other.url);
    assert_eq!(http.fetch_redirected_to(&other.url)["value"]["json"], json!({ "body": "", "key": null }));
}

/// Its tools `read` and `write` may use `/`, and symbolic links lead to its secrets and scripts.
fn hub_with_the_widest_file_access() -> TestHub {
    let fields = "params = { path = t.string() }, uses = { read = { '/' }, write = { '/' } },";
    let tools =
        [tool("read", fields, "ctx.files.read(args.path)"), tool("write", fields, "ctx.files.write(args.path, 'x')")];
    let hub = TestHub::new(&[
        ("tools/a.lua", &tools.concat()),
        ("../vault", "A=1"),
        ("restricted/.env", "B=1"),
        ("../linked.lua", ""),
        ("workspace/ok", ""),
    ]);
    for (target, link) in [
        ("../vault", ".env"),
        ("../../linked.lua", "tools/b.lua"),
        ("../restricted", "workspace/r"),
        ("../tools/new.lua", "workspace/new"),
    ] {
        symlink(target, hub.path(link)).unwrap();
    }
    hub
}

#[test]
fn a_script_cannot_read_secrets_whatever_it_lists_in_uses() {
    let hub = hub_with_the_widest_file_access();
    assert_snapshot!(hub.run("call read path=.env"), @r"
    exit code: 3
    --- stderr
    error: .env may contain secrets, so no script can touch it
      --> tools/a.lua:1
    ");
    for path in
        ["../vault", "restricted/.env", "workspace/r/.env", ".hubrun/hub.db", "../other/.env", "/proc/self/environ"]
    {
        hub.run(&format!("call read path={path}")).assert_exit_code(3).assert_stderr_contains("may contain secrets");
    }
}

#[test]
fn a_script_cannot_write_what_the_hub_loads_whatever_it_lists_in_uses() {
    let hub = hub_with_the_widest_file_access();
    assert_snapshot!(hub.run("call write path=hub.lua"), @r"
    exit code: 3
    --- stderr
    error: hub.lua is loaded by the hub, so no script can write it
      --> tools/a.lua:2
    ");
    for path in
        ["tools/new.lua", "Tools/x.lua", "lib/x.lua", "workspace/../flows/x.lua", "workspace/new", "../linked.lua"]
    {
        hub.run(&format!("call write path={path}")).assert_exit_code(3).assert_stderr_contains("is loaded by the hub");
    }
}

#[test]
fn a_script_writes_and_reads_an_ordinary_file() {
    let hub = hub_with_the_widest_file_access();
    hub.ok("call write path=workspace/ok");
    assert_eq!(hub.ok("call read path=workspace/ok"), "x");
}

#[test]
fn a_script_cannot_read_secrets_while_it_loads() {
    let hub = hub_with_the_widest_file_access();
    hub.write("tools/c.lua", "file '../restricted/.env'");
    assert_snapshot!(hub.run("check"), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: ../restricted/.env may contain secrets, so no script can read it
      --> tools/c.lua:1
    ");
}

#[test]
fn a_timeout_ends_a_program_and_its_children() {
    let run = "ctx.exec { 'sh', '-c', 'sleep 600 & echo $! > child; wait' }";
    let hub = TestHub::new(&[("tools/a.lua", &tool("a", "timeout = 1, uses = { exec = { 'sh' } },", run))]);
    assert_eq!(hub.json("call a")["outcome"], "timeout");
    let child = hub.read("child");
    assert!(!child.is_empty(), "the program did not start its child");
    eventually("the program's child has ended", || !is_running(&child));
}

#[test]
fn a_lua_call_does_not_see_the_variables_of_an_earlier_call() {
    let script = r#"
        local upvalue = 0
        local module = require "state"
        tool "count" { description = "d", run = function()
          upvalue = upvalue + 1
          module.n = module.n + 1
          global = (global or 0) + 1
          return { upvalue, module.n, global }
        end }"#;
    let hub = TestHub::new(&[("lib/state.lua", "return { n = 0 }"), ("tools/a.lua", script)]);
    let mut client = McpClient::new(&hub, "");
    for _ in 0..3 {
        assert_eq!(client.text("count"), "[1,1,1]");
    }
}

#[test]
fn a_rhai_call_does_not_see_the_variables_of_an_earlier_call() {
    let script = r#"let total = 0; tool("count", #{ description: "d", run: || { total += 3; total } });"#;
    let hub = TestHub::new(&[("tools/a.rhai", script)]);
    let mut client = McpClient::new(&hub, "");
    for _ in 0..3 {
        assert_eq!(client.text("count"), "3");
    }
}

#[test]
fn a_random_seed_does_not_carry_over_to_the_next_call() {
    let tools = [
        tool("seed_and_draw", "", "math.randomseed(1) or math.random(1 << 60)"),
        tool("seed", "", "math.randomseed(1) or 0"),
        tool("draw", "", "math.random(1 << 60)"),
    ];
    let hub = TestHub::new(&[("tools/a.lua", &tools.concat())]);
    let mut client = McpClient::new(&hub, "");
    let seeded: u64 = client.text("seed_and_draw").parse().unwrap();
    assert_eq!(client.text("seed"), "0");
    let next: u64 = client.text("draw").parse().unwrap();
    assert_ne!(next, seeded);
}

#[test]
fn processes_that_start_together_share_one_store_and_one_audit_log() {
    let hub = TestHub::new(&[("tools/a.lua", &tool("a", "", "ctx.store.add 'n'"))]);
    let mut sums: Vec<_> = std::thread::scope(|scope| {
        let calls: Vec<_> = (0..8).map(|_| scope.spawn(|| hub.ok("call a"))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    sums.sort();
    assert_eq!(sums, ["1", "2", "3", "4", "5", "6", "7", "8"]);
    assert_eq!(column(&hub.json("audit"), "outcome"), ["ok"; 8]);
}
