//! What guards the HTTP server: tokens, the Host and Origin headers, and anonymous access.

use super::{hub, serve};
use crate::support::*;

const GUARDED_ROUTES: [&str; 7] = [
    "POST /mcp",
    "GET /api/tools",
    "POST /api/tools/steps",
    "POST /api/flows/x",
    "GET /api/runs/x",
    "GET /api/openapi.json",
    "GET /metrics",
];

/// Checks that every guarded route answers with `status`, and that no tool ran. Returns one route's error.
#[track_caller]
fn refusal(hub: &TestHub, server: &Server, token: &str, headers: &[(&str, &str)], status: u16) -> String {
    for route in GUARDED_ROUTES {
        assert_eq!(server.send(route, token, headers, "{}").status, status, "{route} {headers:?}");
    }
    assert_eq!(hub.json("audit --tool steps"), json!([]));
    text(&server.send("GET /api/tools", token, headers, "").json()["error"]).to_owned()
}

#[test]
fn a_request_without_a_token_is_refused() {
    let hub = hub();
    let (server, _) = serve(&hub);
    assert_snapshot!(refusal(&hub, &server, "", &[], 401), @r"
    the request has no bearer token
      help: create one with `hubrun token create NAME`, and send it as `Authorization: Bearer TOKEN`
    ");
}

#[test]
fn an_unknown_token_is_refused() {
    let hub = hub();
    let (server, _) = serve(&hub);
    assert_snapshot!(refusal(&hub, &server, "hr_wrong", &[], 401), @r"
    the token is wrong, revoked or expired
      help: create one with `hubrun token create NAME`, and send it as `Authorization: Bearer TOKEN`
    ");
}

#[test]
fn an_expired_token_is_refused() {
    let hub = hub();
    let token = hub.ok("token create old --expires 1ms");
    let server = Server::start(&hub, "");
    assert_snapshot!(refusal(&hub, &server, &token, &[], 401), @r"
    the token is wrong, revoked or expired
      help: create one with `hubrun token create NAME`, and send it as `Authorization: Bearer TOKEN`
    ");
}

#[test]
fn a_token_is_refused_as_soon_as_it_is_revoked() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let created = hub.json("token create gone");
    let token = text(&created["token"]);
    assert_eq!(server.get("/api/tools", token).status, 200);
    hub.ok(&format!("token revoke {}", text(&created["id"])));
    assert_snapshot!(refusal(&hub, &server, token, &[], 401), @r"
    the token is wrong, revoked or expired
      help: create one with `hubrun token create NAME`, and send it as `Authorization: Bearer TOKEN`
    ");
}

#[test]
fn a_foreign_host_or_origin_header_is_refused() {
    let hub = hub();
    let server = Server::start(&hub, "--allow-host hub.example");
    let token = hub.ok("token create ana");
    let bodies = [("host", "other.example"), ("origin", "https://other.example"), ("origin", "null")]
        .map(|(name, value)| format!("{name} {value}: {}", refusal(&hub, &server, &token, &[(name, value)], 403)));
    assert_snapshot!(bodies.join("\n"), @r"
    host other.example: this server does not accept that Host header
      help: start it with `--allow-host NAME`
    origin https://other.example: requests from other sites' pages are refused
    origin null: requests from other sites' pages are refused
    ");
}

#[test]
fn allow_host_admits_that_host_and_its_origin() {
    let hub = hub();
    let server = Server::start(&hub, "--allow-host hub.example");
    let token = hub.ok("token create ana");
    let headers = [("host", "hub.example"), ("origin", "https://hub.example")];
    assert_eq!(server.send("GET /api/tools", &token, &headers, "").status, 200);
}

#[test]
fn the_health_check_needs_no_token() {
    let hub = hub();
    let server = Server::start(&hub, "");
    assert_eq!(server.get("/healthz", "").json(), json!({ "status": "ok" }));
}

#[test]
fn a_body_that_is_not_json_is_refused() {
    let hub = hub();
    let (server, token) = serve(&hub);
    let refused = server.send("POST /api/tools/steps", &token, &[], "[1");
    assert_eq!(refused.status, 400);
    assert_snapshot!(text(&refused.json()["error"]), @"the body is not a JSON object of arguments: see line 1, column 0");
}

#[test]
fn metrics_do_not_count_a_refused_request_as_a_successful_call() {
    let hub = hub();
    let (server, token) = serve(&hub);
    server.send("POST /api/tools/steps", "hr_wrong", &[], "{}");
    server.send("POST /api/tools/steps", &token, &[("origin", "null")], "{}");
    server.send("POST /api/tools/steps", &token, &[], "[1");
    server.post("/api/tools/steps", &token, &json!({}));
    assert_contains(&server.get("/metrics", &token).body, "hubrun_calls_total{outcome=\"ok\"} 1\n");
}

#[test]
fn a_token_is_never_written_to_disk() {
    let hub = hub();
    let (server, token) = serve(&hub);
    assert_eq!(server.post("/api/tools/steps", &token, &json!({})).status, 200);
    assert_eq!(server.send("POST /api/tools/steps", &token, &[("origin", "null")], "{}").status, 403);
    assert_eq!(server.send("POST /api/tools/steps", &token, &[], "[1").status, 400);
    assert!(!hub.stored_text().contains(&token));
}

#[test]
fn a_token_cannot_use_a_reserved_name_or_surface() {
    let hub = hub();
    let errors = ["local", "workflow:nightly", "anonymous", "ana --surface cli"]
        .map(|words| format!("{words}: {}", hub.run(&format!("token create {words}")).assert_exit_code(2).stderr));
    assert_snapshot!(errors.concat(), @r"
    local: error: no token can be named `local`: the name is reserved
    workflow:nightly: error: no token can be named `workflow:nightly`: the name is reserved
    anonymous: error: `anonymous` is the name of clients that have no token, and cannot have permissions
    ana --surface cli: error: a token cannot be on the surface `cli`
      help: use `mcp`, `api`, or a label of your own such as `slack-channel`
    ");
}

#[test]
fn an_anonymous_client_can_use_mcp_but_not_the_api() {
    let hub = hub();
    let server = Server::start(&hub, "--anonymous");
    assert_eq!(McpClient::text_of(&server.mcp("", "tools/call", json!({ "name": "steps" })).json()), "done");
    let refused = server.get("/api/tools", "");
    assert_eq!(refused.status, 401);
    assert_snapshot!(text(&refused.json()["error"]), @r"
    the request has no bearer token
      help: create one with `hubrun token create NAME`, and send it as `Authorization: Bearer TOKEN`
    ");
}

#[test]
fn an_unknown_token_does_not_fall_back_to_anonymous() {
    let hub = hub();
    let server = Server::start(&hub, "--anonymous");
    let refused = server.mcp("hr_wrong", "tools/list", json!({}));
    assert_eq!(refused.status, 401);
    assert_snapshot!(text(&refused.json()["error"]), @r"
    the token is wrong, revoked or expired
      help: create one with `hubrun token create NAME`, and send it as `Authorization: Bearer TOKEN`
    ");
}

#[test]
fn anonymous_access_is_for_loopback_only() {
    assert_snapshot!(hub().run("serve --anonymous --host 0.0.0.0 --port 0"), @r"
    exit code: 2
    --- stderr
    error: --anonymous is for loopback only
      help: give each client a token: `hubrun token create NAME`
    ");
}

#[test]
fn anonymous_cannot_be_granted_a_permission() {
    assert_snapshot!(hub().run("grant anonymous finance"), @r"
    exit code: 2
    --- stderr
    error: `anonymous` is the name of clients that have no token, and cannot have permissions
    ");
}
