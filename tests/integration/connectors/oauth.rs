//! Refreshing an OAuth token. `tests/partners/` signs in at a real provider.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use crate::support::*;

/// An MCP server at `/mcp` that is its own provider. Its resource is its origin, which is not the connector's URL.
/// Only the newest token is valid, and any other gets a 401 without `WWW-Authenticate`.
fn respond(request: &Parts, body: &str, newest_token: &AtomicU32) -> Response {
    let origin = format!("http://{}", request.headers["host"].to_str().unwrap());
    match request.uri.path() {
        path if path.starts_with("/.well-known/oauth-protected-resource") => {
            Json(json!({ "resource": origin, "authorization_servers": [origin] })).into_response()
        }
        "/.well-known/oauth-authorization-server" => Json(json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "code_challenge_methods_supported": ["S256"],
        }))
        .into_response(),
        "/token" if form(body)["resource"].trim_end_matches('/') != origin => {
            (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_target" }))).into_response()
        }
        "/token" => {
            let token = format!("token-{}", newest_token.fetch_add(1, Ordering::SeqCst) + 1);
            Json(json!({ "access_token": token, "token_type": "Bearer", "refresh_token": "refresh" })).into_response()
        }
        "/mcp" => {
            let expected = format!("Bearer token-{}", newest_token.load(Ordering::SeqCst));
            let is_valid = request.headers.get("authorization").is_some_and(|token| *token == expected);
            if is_valid { respond_to_mcp(body) } else { StatusCode::UNAUTHORIZED.into_response() }
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

fn respond_to_mcp(body: &str) -> Response {
    let message: Value = serde_json::from_str(body).unwrap_or_default();
    let result = match message["method"].as_str().unwrap_or_default() {
        "initialize" => json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } }),
        "notifications/initialized" => return StatusCode::ACCEPTED.into_response(),
        "tools/list" => json!({ "tools": [{ "name": "say" }] }),
        "tools/call" => json!({ "content": [{ "type": "text", "text": "hi" }] }),
        _ => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
    };
    Json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result })).into_response()
}

fn form(text: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

/// Runs `hubrun connect`, and sends it the redirect that a browser would.
fn sign_in(hub: &TestHub) {
    let process = Process::start(&mut hub.command("connect m"));
    process.wait_for_log("code_challenge");
    let log = process.log();
    let query = form(log.split_whitespace().find_map(|word| Some(word.split_once("/authorize?")?.1)).unwrap());
    let mut callback = Server { process, url: query["redirect_uri"].clone() };
    assert_eq!(callback.get(&format!("?code=c&state={}", query["state"]), "").status, 200);
    assert_eq!(callback.process.wait(), Some(0), "{}", callback.process.log());
}

#[test]
fn a_bare_401_refreshes_the_token_for_the_resource_of_the_sign_in() {
    let newest_token = Arc::new(AtomicU32::new(0));
    let server = MockServer::start({
        let newest_token = newest_token.clone();
        move |request, body| respond(request, &body, &newest_token)
    });
    let connector = format!("mcp 'm' {{ url = '{}/mcp', oauth = {{ client_id = 'hub' }}, relay = true }}", server.url);
    let hub = TestHub::new(&[("connectors/m.lua", &connector)]).with_env("HUBRUN_KEY", "a key for this test alone");
    sign_in(&hub);
    let mut client = McpClient::stateless(&hub);
    assert_eq!(client.text("mcp__m__say"), "hi");

    newest_token.fetch_add(1, Ordering::SeqCst);
    assert_eq!(client.text("mcp__m__say"), "hi");
    assert_eq!(newest_token.load(Ordering::SeqCst), 3);
}
