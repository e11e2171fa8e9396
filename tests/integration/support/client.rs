//! An MCP client on stdio that sends and receives raw JSON-RPC messages.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use super::{Process, TEST_TIMEOUT, TestHub, Value, json, names};

pub struct McpClient {
    pub process: Process,
    lines: mpsc::Receiver<String>,
    /// Messages that have arrived and that no test has asked for yet.
    pub unread: Vec<Value>,
    /// Each request's `_meta`, for a protocol version without a handshake.
    meta: Option<Value>,
    last_id: u64,
}

impl McpClient {
    pub fn start(hub: &TestHub, flags: &str) -> Self {
        Self::of(hub.command(&format!("mcp {flags}")))
    }

    pub fn of(mut command: Command) -> Self {
        let mut process = Process::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let stdout = process.child.stdout.take().unwrap();
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in BufReader::new(stdout).lines().map_while(Result::ok) {
                if sender.send(line).is_err() {
                    break;
                }
            }
        });
        Self { process, lines, unread: Vec::new(), meta: None, last_id: 0 }
    }

    /// A 2025 client, after its handshake.
    pub fn new(hub: &TestHub, flags: &str) -> Self {
        Self::handshake(Self::start(hub, flags))
    }

    pub fn handshake(mut client: Self) -> Self {
        let hello = client.request("initialize", Self::hello());
        assert_eq!(hello["result"]["capabilities"]["tools"]["listChanged"], true, "{hello}");
        client.notify("notifications/initialized", json!({}));
        client.names();
        client
    }

    /// A 2026-07-28 client that listens for changes.
    pub fn stateless(hub: &TestHub) -> Self {
        let mut client = Self { meta: Some(Self::stateless_meta()), ..Self::start(hub, "") };
        client.send("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
        client.notification("notifications/subscriptions/acknowledged");
        client
    }

    pub fn hello() -> Value {
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } })
    }

    pub fn stateless_meta() -> Value {
        json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} })
    }

    pub fn write(&mut self, line: &str) {
        writeln!(self.process.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        if let Some(Value::Object(meta)) = &self.meta {
            for (key, value) in meta {
                params["_meta"][key] = value.clone();
            }
        }
        self.write(&json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }).to_string());
        self.last_id
    }

    pub fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(position) = self.unread.iter().position(&wanted) {
                return self.unread.remove(position);
            }
            let Ok(line) = self.lines.recv_timeout(TEST_TIMEOUT) else {
                panic!("no message arrived:\n{}", self.process.log());
            };
            let message =
                serde_json::from_str(&line).unwrap_or_else(|_| panic!("stdout has a line that is not JSON: {line}"));
            self.unread.push(message);
        }
    }

    pub fn answer(&mut self, id: u64) -> Value {
        self.receive(|message| message["id"] == id && message["method"].is_null())
    }

    pub fn notification(&mut self, method: &str) -> Value {
        self.receive(|message| message["method"] == method)
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.answer(id)
    }

    pub fn names(&mut self) -> Vec<String> {
        names(&self.request("tools/list", json!({}))["result"]["tools"])
    }

    pub fn call(&mut self, tool: &str, args: Value) -> Value {
        self.request("tools/call", json!({ "name": tool, "arguments": args }))
    }

    /// The text of a call's result or error.
    pub fn text(&mut self, tool: &str) -> String {
        Self::text_of(&self.call(tool, json!({})))
    }

    pub fn text_of(answer: &Value) -> String {
        answer["result"]["content"][0]["text"]
            .as_str()
            .or(answer["error"]["message"].as_str())
            .unwrap_or_default()
            .to_owned()
    }

    #[track_caller]
    pub fn until(&mut self, tool: &str, expected: &str) {
        super::eventually(&format!("{tool} gives {expected:?}"), || self.text(tool).contains(expected));
    }
}
