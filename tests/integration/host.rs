//! Host functions against real servers, files and programs.

use std::os::unix::fs::symlink;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};

use crate::support::*;

const FETCH: &str = r#"tool "fetch" { description = "d", params = { method = t.string(), url = t.string(), options = t.any():optional() },
  uses = { http = { "${API}/v1", "${OTHER:-}" } },
  run = function(args, ctx) return ctx.http[args.method](args.url, args.options) end }"#;

fn mirror() -> MockServer {
    MockServer::start(|request, body| match request.uri.path() {
        "/v1/go" => Redirect::temporary(request.uri.query().unwrap()).into_response(),
        "/v1/busy" => (StatusCode::SERVICE_UNAVAILABLE, [("Retry-After", "0")]).into_response(),
        _ => {
            let key = request.headers.get("x-key").map(|key| key.to_str().unwrap());
            (StatusCode::IM_A_TEAPOT, [("X-Mixed-Case", "1")], json!({ "body": body, "key": key }).to_string())
                .into_response()
        }
    })
}

#[test]
fn http_sends_what_was_given_and_gives_any_status() {
    let api = mirror();
    let hub = TestHub::new(&[("tools/a.lua", FETCH)]).with_env("API", &api.url);
    let fetch = |method, path, options| {
        hub.call("fetch", &json!({ "method": method, "url": format!("{}{path}", api.url), "options": options }))
    };
    let reply = &fetch(
        "post",
        "/v1/x",
        json!({ "query": { "q": "a&b" }, "json": { "a": [] }, "headers": { "X-Key": "k" } }),
    )["value"];
    assert_eq!(
        (&reply["status"], &reply["ok"], &reply["headers"]["x-mixed-case"]),
        (&json!(418), &json!(false), &json!("1"))
    );
    assert_eq!(reply["json"], json!({ "body": "{\"a\":[]}", "key": "k" }));
    assert_eq!(fetch("put", "/v1/x", json!({ "form": { "a": "b c" } }))["value"]["json"]["body"], "a=b+c");
    assert_eq!(fetch("get", "/v1/busy", json!({ "retries": 2 }))["value"]["status"], 503);
    assert_contains(&fetch("get", "/v1/x", json!({ "headers": { "X-Key": "a\r\nb: c" } }))["error"], "cannot be sent");
    assert_eq!(fetch("get", "/v10", json!({}))["outcome"], "denied");
    assert_eq!(api.seen(), ["POST /v1/x?q=a%26b", "PUT /v1/x", "GET /v1/busy", "GET /v1/busy", "GET /v1/busy"]);
}

#[test]
fn every_redirect_must_be_allowed_and_headers_stay_with_their_origin() {
    let (api, other) = (mirror(), mirror());
    let via = |target: &str| json!({ "method": "get", "url": format!("{}/v1/go?{target}", api.url), "options": { "headers": { "x-key": "k" } } });
    let hub = TestHub::new(&[("tools/a.lua", FETCH)]).with_env("API", &api.url);
    assert_eq!(hub.call("fetch", &via("/v1/x"))["value"]["json"]["key"], "k");
    assert_eq!(hub.call("fetch", &via("/admin"))["outcome"], "denied");
    assert_eq!(hub.call("fetch", &via(&other.url))["outcome"], "denied");
    assert!(other.seen().is_empty());
    let hub = hub.with_env("OTHER", &other.url);
    assert_eq!(hub.call("fetch", &via(&other.url))["value"]["json"], json!({ "body": "", "key": null }));
}

#[test]
fn no_grant_reaches_secrets_or_writes_what_the_hub_loads() {
    let params = "params = { path = t.string() }, uses = { read = { '/' }, write = { '/' } },";
    let tools =
        tool("read", params, "ctx.files.read(args.path)") + &*tool("write", params, "ctx.files.write(args.path, 'x')");
    let hub = TestHub::new(&[
        ("tools/a.lua", &tools),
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
    for path in [
        ".env",
        "../vault",
        "restricted/.env",
        "workspace/r/.env",
        ".hubrun/hub.db",
        "../other/.env",
        "/proc/self/environ",
    ] {
        hub.run(&format!("call read path={path}")).assert_exit_code(3).assert_stderr_contains("may contain secrets");
    }
    for path in [
        "hub.lua",
        "tools/new.lua",
        "Tools/x.lua",
        "lib/x.lua",
        "workspace/../flows/x.lua",
        "workspace/new",
        "../linked.lua",
    ] {
        hub.run(&format!("call write path={path}"))
            .assert_exit_code(3)
            .assert_stderr_contains("among what the hub loads");
    }
    hub.ok("call write path=workspace/ok");
    assert_eq!(hub.ok("call read path=workspace/ok"), "x");
    hub.write("tools/c.lua", "file '../restricted/.env'");
    hub.run("check").assert_exit_code(1).assert_stderr_contains("may contain secrets");
}

#[test]
fn a_deadline_ends_a_program_and_all_that_it_started() {
    let run = "ctx.exec { 'sh', '-c', 'sleep 600 & echo $! > child; wait' }";
    let hub = TestHub::new(&[("tools/a.lua", &tool("a", "timeout = 1, uses = { exec = { 'sh' } },", run))]);
    assert_eq!(hub.json("call a")["outcome"], "timeout");
    assert!(!hub.read("child").is_empty());
    eventually("the grandchild is gone", || !is_running(&hub.read("child")));
}

#[test]
fn each_call_starts_clean() {
    let lua = "local own = 0\nlocal module = require 'state'\n".to_owned()
        + "tool 'lua' { description = 'd', run = function() own, module.n, global = own + 1, module.n + 1, (global or 0) + 1 return own + module.n + global end }";
    let rhai = r#"let own = 0; tool("rhai", #{ description: "d", run: || { own += 3; own } });"#;
    let random = tool("seed", "", "math.randomseed(1) or math.random(1 << 60)")
        + &*tool("draw", "", "math.randomseed(1) or 0")
        + &*tool("next", "", "math.random(1 << 60)");
    let hub = TestHub::new(&[
        ("lib/state.lua", "return { n = 0 }"),
        ("tools/a.lua", &lua),
        ("tools/b.rhai", rhai),
        ("tools/c.lua", &random),
    ]);
    let mut client = McpClient::new(&hub, "");
    for _ in 0..3 {
        assert_eq!([client.text("lua"), client.text("rhai")], ["3", "3"]);
    }
    let (seeded, _) = (client.text("seed"), client.text("draw"));
    assert_ne!(client.text("next"), seeded);
}

#[test]
fn processes_that_start_together_share_one_store_and_one_log() {
    let hub = TestHub::new(&[("tools/a.lua", &tool("a", "", "ctx.store.add 'n'"))]);
    let mut sums: Vec<_> =
        std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(|| hub.ok("call a"))).map(|call| call.join().unwrap()))
            .into();
    sums.sort();
    assert_eq!(sums, ["1", "2", "3", "4", "5", "6", "7", "8"]);
    assert_eq!(column(&hub.json("audit"), "outcome"), ["ok"; 8]);
}
