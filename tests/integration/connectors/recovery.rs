//! A connection over HTTP heals, and a call is repeated only if the server did not run it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::support::*;

/// A server with the tool `say`. `refuse` gets each request in a session, with the session's number and how many
/// calls came before, and may answer in its place.
fn server(refuse: impl Fn(u32, u32) -> Option<Response> + Clone + Send + Sync + 'static) -> MockServer {
    let sessions = Arc::new(AtomicU32::new(0));
    let calls = Arc::new(AtomicU32::new(0));
    MockServer::start(move |request, body| {
        let message: Value = serde_json::from_str(&body).unwrap_or_default();
        let reply = |result: Value| axum::Json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }));
        let session = || request.headers["mcp-session-id"].to_str().unwrap().parse().unwrap();
        match message["method"].as_str().unwrap_or_default() {
            _ if request.method != Method::POST => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            "initialize" => {
                let result = json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } });
                ([("mcp-session-id", sessions.fetch_add(1, Ordering::SeqCst).to_string())], reply(result))
                    .into_response()
            }
            "notifications/initialized" => StatusCode::ACCEPTED.into_response(),
            "tools/list" => reply(json!({ "tools": [{ "name": "say" }] })).into_response(),
            "ping" => refuse(session(), u32::MAX).unwrap_or_else(|| reply(json!({})).into_response()),
            "tools/call" => refuse(session(), calls.fetch_add(1, Ordering::SeqCst))
                .unwrap_or_else(|| reply(json!({ "content": [{ "type": "text", "text": "hi" }] })).into_response()),
            _ => StatusCode::BAD_REQUEST.into_response(),
        }
    })
}

fn hub_for(server: &MockServer) -> TestHub {
    TestHub::new(&[("connectors/m.lua", &format!("mcp 'm' {{ url = '{}', timeout = '20s' }}", server.url))])
}

fn too_many_requests(seconds: &'static str) -> Response {
    (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds)]).into_response()
}

#[test]
fn a_forgotten_session_is_replaced_whichever_status_the_server_gives_it() {
    for status in [400, 401, 403, 404, 410, 422] {
        let status = StatusCode::from_u16(status).unwrap();
        let server = server(move |session, _| (session == 0).then(|| status.into_response()));
        assert_eq!(hub_for(&server).call("mcp__m__say", &json!({}))["value"], "hi", "{status}");
    }
}

#[test]
fn a_call_that_gets_a_server_error_is_not_repeated_and_the_next_one_works() {
    let server = server(|session, _| (session == 0).then(|| StatusCode::INTERNAL_SERVER_ERROR.into_response()));
    let hub = hub_for(&server);
    hub.write("tools/a.lua", &tool("say", "uses = { tools = { 'mcp__m' } },", "ctx.invoke('mcp__m__say', {})"));
    let mut client = McpClient::stateless(&hub);
    assert_contains(&client.text("say"), super::NOT_RETRIED);
    client.until("say", "hi");
}

#[test]
fn a_rate_limited_call_is_sent_again() {
    let server = server(|_, earlier_calls| (earlier_calls < 2).then(|| too_many_requests("0")));
    assert_eq!(hub_for(&server).call("mcp__m__say", &json!({}))["value"], "hi");
}

#[test]
fn a_retry_after_beyond_the_timeout_fails_at_once() {
    let server = server(|_, _| Some(too_many_requests("600")));
    assert_snapshot!(hub_for(&server).run("call mcp__m__say"), @r"
    exit code: 1
    --- stderr
    error: the server limits the rate of requests (status 429), and did not run this one
      help: try again in 10m
    ");
}

#[test]
fn the_first_request_is_a_post() {
    let server = server(|_, _| None);
    hub_for(&server).ok("call mcp__m__say");
    assert!(server.seen()[0].starts_with("POST"), "{:?}", server.seen());
}

#[test]
fn a_call_waits_for_a_start_only_as_long_as_the_connectors_timeout() {
    let hub = TestHub::new(&[("connectors/m.lua", "mcp 'm' { command = 'sleep', args = { '600' }, timeout = '1s' }")]);
    assert_snapshot!(hub.run("call mcp__m__say"), @r#"
    exit code: 1
    --- stderr
    error: the connector "m" has not started yet
      help: if it needs longer, raise its `timeout`
    "#);
}
