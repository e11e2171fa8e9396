//! The HTTP+SSE transport.

use super::{hub, serve};
use crate::support::*;

struct SseClient<'a> {
    server: &'a Server,
    token: &'a str,
    stream: EventStream,
    endpoint: String,
}

impl<'a> SseClient<'a> {
    fn connect(server: &'a Server, path: &str, token: &'a str) -> Self {
        let mut stream = server.stream(path, token, &[]);
        let mut client = Self { server, token, endpoint: stream.next_data().unwrap(), stream };
        let mut hello = McpClient::hello();
        hello["protocolVersion"] = "2024-11-05".into();
        assert_eq!(client.request("initialize", hello)["result"]["protocolVersion"], "2024-11-05");
        server.post(&client.endpoint, token, &json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    fn send(&self, method: &str, params: Value) {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let response = self.server.send(&format!("POST {}", self.endpoint), self.token, &[], &format!("{message:#}"));
        assert_eq!(response.status, 202);
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        serde_json::from_str(&self.stream.next_data().unwrap()).unwrap()
    }
}

#[test]
fn a_client_calls_tools_and_hears_of_changes() {
    let hub = hub();
    let (server, token) = serve(&hub);
    let mut client = SseClient::connect(&server, "/sse", &token);
    assert_eq!(
        client.request("tools/call", json!({ "name": "object" }))["result"]["structuredContent"],
        json!({ "a": 1 })
    );
    client.request("ping", json!({}));
    hub.write("tools/new.lua", &tool("fresh", "", "1"));
    assert_contains(&client.stream.next_data().unwrap(), "notifications/tools/list_changed");
}

#[test]
fn the_memory_route_offers_only_the_four_memory_tools() {
    let hub = hub();
    hub.write(
        "tools/more.lua",
        r#"resource "notice" { description = "d", uri = "desk://notice", run = function() return "x" end }"#,
    );
    let (server, token) = serve(&hub);
    let mut client = SseClient::connect(&server, "/brain-mcp/sse", &token);
    let tools = column(&client.request("tools/list", json!({}))["result"]["tools"], "name");
    assert_eq!(tools, ["browse_recent", "capture_thought", "get_stats", "search_thoughts"]);
    assert_eq!(client.request("resources/list", json!({}))["result"]["resources"], json!([]));
    assert_contains(&client.request("tools/call", json!({ "name": "object" }))["error"], "there is no tool");
    client.request("tools/call", json!({ "name": "capture_thought", "arguments": { "content": "lamps" } }));
    assert_contains(&hub.ok("call browse_recent --as ana"), "lamps");
}

#[test]
fn a_session_needs_the_token_that_opened_it() {
    let hub = hub();
    let server = Server::start(&hub, "--anonymous");
    let (ana, eve) = (hub.ok("token create ana"), hub.ok("token create eve"));
    assert_eq!(["/sse", "/brain-mcp/sse"].map(|path| server.get(path, "").status), [401; 2]);
    let client = SseClient::connect(&server, "/sse", &ana);
    let route = format!("POST {}", client.endpoint);
    let ping = json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" }).to_string();
    assert_eq!(["", &eve].map(|token| server.send(&route, token, &[], &ping).status), [401, 404]);
    assert_eq!(server.send(&route, &ana, &[("origin", "https://evil.example")], &ping).status, 403);
    assert_eq!(server.send(&route, &ana, &[], "{").status, 400);
}

#[test]
fn closing_the_stream_cancels_its_calls_and_ends_its_session() {
    let hub = hub();
    let (server, token) = serve(&hub);
    let client = SseClient::connect(&server, "/sse", &token);
    client.send("tools/call", json!({ "name": "spin" }));
    server.process.wait_for_log("spinning");
    drop(client.stream);
    eventually("it is cancelled", || column(&hub.json("audit --tool spin"), "outcome") == ["cancelled"]);
    assert_eq!(
        server.post(&client.endpoint, &token, &json!({ "jsonrpc": "2.0", "id": 2, "method": "ping" })).status,
        404
    );
}
