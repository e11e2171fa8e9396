//! Connectors over Streamable HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::NOT_RETRIED;
use crate::support::*;

/// A server whose first session has expired by its first call, and whose tool `drops` never sends a result.
struct UnreliableServer {
    mock: MockServer,
    calls_of_drops: Arc<AtomicU32>,
}

impl UnreliableServer {
    fn start() -> Self {
        let sessions = Arc::new(AtomicU32::new(0));
        let calls_of_drops = Arc::new(AtomicU32::new(0));
        let counter = calls_of_drops.clone();
        let mock = MockServer::start(move |request, body| {
            let message: Value = serde_json::from_str(&body).unwrap_or_default();
            let reply = |result: Value| axum::Json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }));
            let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
            match message["method"].as_str().unwrap_or_default() {
                "initialize" => {
                    let session = sessions.fetch_add(1, Ordering::SeqCst).to_string();
                    let result = json!({
                        "protocolVersion": "2025-11-25",
                        "capabilities": { "tools": {} },
                        "serverInfo": { "name": "m", "version": "1" },
                    });
                    ([("mcp-session-id", session)], reply(result)).into_response()
                }
                "notifications/initialized" => StatusCode::ACCEPTED.into_response(),
                "tools/list" => reply(json!({ "tools": [tool("say"), tool("drops")] })).into_response(),
                "tools/call" if request.headers["mcp-session-id"] == "0" => StatusCode::NOT_FOUND.into_response(),
                "tools/call" if message["params"]["name"] == "say" => {
                    reply(json!({ "content": [{ "type": "text", "text": "hi" }] })).into_response()
                }
                "tools/call" => {
                    counter.fetch_add(1, Ordering::SeqCst);
                    ([("content-type", "text/event-stream")], "").into_response()
                }
                _ => StatusCode::BAD_REQUEST.into_response(),
            }
        });
        Self { mock, calls_of_drops }
    }

    /// A hub whose connector `m` leads here, and needs the variable `KEY`.
    fn client_hub(&self) -> TestHub {
        let entry = json!({ "url": self.mock.url, "headers": { "Authorization": "Bearer ${KEY}" } });
        TestHub::new(&[("connectors/.mcp.json", &json!({ "mcpServers": { "m": entry } }).to_string())])
    }
}

/// Another hub, which serves the tool `first` in protocol version 2026-07-28.
struct RemoteHub {
    // It is declared first so that it stops before its folder is removed.
    server: Server,
    hub: TestHub,
    token: String,
}

impl RemoteHub {
    fn start() -> Self {
        let hub = TestHub::new(&[("tools/a.lua", &tool("first", "", "{ n = 1 }"))]);
        Self { server: Server::start(&hub, ""), token: hub.ok("token create hub"), hub }
    }

    /// A hub whose connector `remote` leads here, and sends `token`.
    fn client_hub(&self, token: &str) -> TestHub {
        let script = r#"mcp "remote" {
          url = "SERVER/mcp",
          transport = "http",
          headers = { Authorization = "Bearer ${KEY}" },
          relay = true,
        }"#;
        TestHub::new(&[
            ("connectors/remote.lua", &script.replace("SERVER", &self.server.url)),
            (".env", &format!("KEY={token}")),
        ])
    }
}

#[test]
fn nothing_is_sent_while_a_headers_variable_is_not_set() {
    let server = UnreliableServer::start();
    assert_snapshot!(server.client_hub().run("call mcp__m__say"), @r#"
    exit code: 3
    --- stderr
    error: "mcp__m__say" is disabled: the variable KEY is not set
      --> connectors/.mcp.json:1
      help: set KEY in .env or in the environment
    "#);
    assert!(server.mock.seen().is_empty());
}

#[test]
fn a_call_in_an_expired_session_is_retried_in_a_new_one() {
    let hub = UnreliableServer::start().client_hub().with_env("KEY", "a-long-key");
    assert_eq!(hub.ok("call mcp__m__say"), "hi");
}

#[test]
fn a_call_whose_response_is_lost_is_not_retried() {
    let server = UnreliableServer::start();
    let hub = server.client_hub().with_env("KEY", "a-long-key");
    // This uses up the session that expires.
    hub.ok("call mcp__m__say");
    let result = hub.json("call mcp__m__drops");
    assert_eq!(result["outcome"], "unknown");
    assert_contains(text(&result["error"]), NOT_RETRIED);
    assert_eq!(server.calls_of_drops.load(Ordering::SeqCst), 1);
}

#[test]
fn a_rejected_token_is_reported_and_the_connector_works_once_it_is_corrected() {
    let remote = RemoteHub::start();
    let hub = remote.client_hub("wrong-key");
    assert_snapshot!(hub.run("call mcp__remote__first"), @r#"
    exit code: 1
    --- stderr
    warning: the connector "remote" is unavailable, and will be retried: the server does not accept the hub's credentials
      help: check its `headers`, or sign in with `hubrun connect remote`
    error: the connector "remote" is down: the server does not accept the hub's credentials
      help: check its `headers`, or sign in with `hubrun connect remote`
    "#);
    hub.write(".env", &format!("KEY={}", remote.token));
    assert_eq!(hub.json("call mcp__remote__first")["value"], json!({ "n": 1 }));
}

#[test]
fn a_2026_server_is_used_in_its_own_protocol_version() {
    let remote = RemoteHub::start();
    assert_eq!(remote.client_hub(&remote.token).json("connectors")[0]["revision"], "2026-07-28");
}

#[test]
fn a_tool_that_a_2026_server_adds_reaches_a_2025_client() {
    let remote = RemoteHub::start();
    let hub = remote.client_hub(&remote.token);
    let mut client = McpClient::new(&hub, "");
    assert_eq!(client.text("mcp__remote__first"), r#"{"n":1}"#);
    remote.hub.write("tools/b.lua", &tool("second", "", "'added later'"));
    client.until("mcp__remote__second", "added later");
}
