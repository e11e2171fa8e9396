//! MCP over HTTP: sessions, content types, headers and shutdown.

use rustix::process::Signal;

use super::{hub, serve};
use crate::support::*;

const CALL_STEPS: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"steps"}}"#;

/// Starts a session of protocol version 2025-11-25, and returns its id.
fn start_session(server: &Server, token: &str) -> String {
    let hello = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": McpClient::hello() });
    let id = server.post("/mcp", token, &hello).headers["mcp-session-id"].to_str().unwrap().to_owned();
    let initialized = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
    server.send("POST /mcp", token, &[("mcp-session-id", &id)], initialized);
    id
}

/// A call of `steps` in protocol version 2026-07-28.
fn stateless_call() -> String {
    let params = json!({ "name": "steps", "_meta": McpClient::stateless_meta() });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string()
}

#[test]
fn a_running_call_is_answered_after_sigterm() {
    let hub = hub();
    let (mut server, token) = serve(&hub);
    std::thread::scope(|scope| {
        let call = scope.spawn(|| server.mcp(&token, "tools/call", json!({ "name": "nap" })));
        server.process.wait_for_log("napping");
        server.process.signal(Signal::TERM);
        assert_eq!(McpClient::text_of(&call.join().unwrap().json()), "rested");
    });
    assert_eq!(server.process.wait(), Some(0));
}

#[test]
fn a_session_belongs_to_the_token_that_started_it() {
    let hub = hub();
    let (server, ana) = serve(&hub);
    let ben = hub.ok("token create ben");
    let session = start_session(&server, &ana);
    let headers = [("mcp-session-id", session.as_str())];
    assert_eq!(McpClient::text_of(&server.send("POST /mcp", &ana, &headers, CALL_STEPS).json()), "done");

    let refused = server.send("POST /mcp", &ben, &headers, CALL_STEPS);
    assert_eq!(refused.status, 404);
    assert_snapshot!(refused.body, @"there is no such session: start a new one with `initialize`");
    assert_eq!(column(&hub.json("audit --tool steps"), "caller"), ["ana"]);

    // The refusal does not end the session for its owner.
    assert_eq!(McpClient::text_of(&server.send("POST /mcp", &ana, &headers, CALL_STEPS).json()), "done");
}

#[test]
fn a_call_in_a_session_can_be_cancelled() {
    let hub = hub();
    let (server, token) = serve(&hub);
    let session = start_session(&server, &token);
    let headers = [("mcp-session-id", session.as_str())];
    // An earlier, finished call with the same request id must not get in the way.
    server.send("POST /mcp", &token, &headers, CALL_STEPS);
    std::thread::scope(|scope| {
        scope.spawn(|| server.send("POST /mcp", &token, &headers, &CALL_STEPS.replace("steps", "spin")));
        server.process.wait_for_log("spinning");
        let cancel = r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}"#;
        server.send("POST /mcp", &token, &headers, cancel);
    });
    assert_eq!(column(&hub.json("audit --tool spin"), "outcome"), ["cancelled"]);
}

#[test]
fn a_deleted_session_accepts_no_call() {
    let hub = hub();
    let (server, token) = serve(&hub);
    let session = start_session(&server, &token);
    let headers = [("mcp-session-id", session.as_str())];
    server.send("DELETE /mcp", &token, &headers, "");
    let refused = server.send("POST /mcp", &token, &headers, CALL_STEPS);
    assert_eq!(refused.status, 404);
    assert_snapshot!(refused.body, @"there is no such session: start a new one with `initialize`");
}

#[test]
fn the_content_type_follows_the_accept_header() {
    let hub = hub();
    let (server, token) = serve(&hub);
    let session = start_session(&server, &token);
    let params = json!({ "name": "steps", "_meta": { "progressToken": 1 } });
    for (accept, expected) in [
        ("*/*", "application/json"),
        ("application/json", "application/json"),
        ("text/event-stream;q=0, application/*", "application/json"),
        ("text/event-stream", "text/event-stream"),
    ] {
        for method in ["tools/list", "tools/call"] {
            let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
            let headers = [("mcp-session-id", session.as_str()), ("accept", accept)];
            let response = server.send("POST /mcp/", &token, &headers, &request);
            assert_eq!(response.headers["content-type"], expected, "{method} with {accept}");
            assert!(response.json()["result"].is_object(), "{response:?}");
        }
    }
}

#[test]
fn a_client_that_accepts_neither_json_nor_events_is_refused() {
    let hub = hub();
    let (server, token) = serve(&hub);
    let refused = server.send("POST /mcp", &token, &[("accept", "text/html")], "{}");
    assert_eq!(refused.status, 406);
    assert_snapshot!(refused.body, @"Accept must allow application/json or text/event-stream");
}

#[test]
fn a_slow_call_sends_keep_alive_bytes_before_its_result() {
    let hub = TestHub::new(&[("tools/a.lua", &tool("slow", "", "ctx.sleep(5.5) or 'rested'"))]);
    let (server, token) = serve(&hub);
    let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "slow")];
    // With a progress token the response is an event stream, and without one it is JSON.
    for (progress_token, first_bytes) in [(Value::Null, "\n"), (json!(1), ":\n\n")] {
        let mut params = json!({ "name": "slow", "_meta": McpClient::stateless_meta() });
        params["_meta"]["progressToken"] = progress_token;
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let response = server.send("POST /mcp", &token, &headers, &call.to_string());
        assert!(response.body.starts_with(first_bytes), "{response:?}");
        assert_eq!(McpClient::text_of(&response.json()), "rested");
    }
}

#[test]
fn the_name_header_may_be_in_base64() {
    let hub = hub();
    let (server, token) = serve(&hub);
    let headers =
        [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "=?base64?c3RlcHM=?=")];
    let response = server.send("POST /mcp", &token, &headers, &stateless_call());
    assert_eq!(response.status, 200);
    assert_eq!(McpClient::text_of(&response.json()), "done");
    assert_eq!(column(&hub.json("audit --tool steps"), "outcome"), ["ok"]);
}

#[test]
fn a_call_whose_headers_disagree_with_its_body_is_refused() {
    let hub = hub();
    let (server, token) = serve(&hub);
    let mut errors = Vec::new();
    for (problem, version, method, names) in [
        ("other version", "2025-11-25", "tools/call", vec!["steps"]),
        ("other method", "2026-07-28", "tools/list", vec!["steps"]),
        ("no name", "2026-07-28", "tools/call", vec![]),
        ("other name", "2026-07-28", "tools/call", vec!["nap"]),
        ("two names", "2026-07-28", "tools/call", vec!["steps", "nap"]),
    ] {
        let mut headers = vec![("mcp-protocol-version", version), ("mcp-method", method)];
        headers.extend(names.into_iter().map(|name| ("mcp-name", name)));
        let response = server.send("POST /mcp", &token, &headers, &stateless_call());
        assert_eq!(response.status, 400, "{problem}");
        errors.push(format!("{problem}: {}", McpClient::text_of(&response.json())));
    }
    assert_snapshot!(errors.join("\n"), @r"
    other version: the header mcp-protocol-version must be the protocolVersion in `_meta`
    other method: the header mcp-method must be tools/call
    no name: the header mcp-name must be the name or the URI in `params`
    other name: the header mcp-name must be the name or the URI in `params`
    two names: the header mcp-name is repeated or unreadable
    ");
    assert_eq!(hub.json("audit --tool steps"), json!([]));
}
