//! Processes that the tests start, `hubrun serve` among them, and HTTP servers for scripts to call.

use std::process::{Child, Command};
use std::sync::{Arc, LazyLock, Mutex};

use axum::http::HeaderMap;
use axum::http::request::Parts;
use rustix::process::{Pid, Signal, kill_process};

use super::{TestHub, Value, eventually, json};

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// It is killed when it is dropped.
pub struct Process {
    pub child: Child,
    log: tempfile::NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        Self { child: command.stderr(log.reopen().unwrap()).spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, part: &str) {
        eventually(&format!("the log has {part:?}"), || self.log().contains(part));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn wait(&mut self) -> Option<i32> {
        eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Server {
    pub process: Process,
    pub url: String,
}

#[derive(Debug)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl HttpResponse {
    /// The body, or its last event.
    #[track_caller]
    pub fn json(&self) -> Value {
        let event = self.body.lines().rev().find_map(|line| line.strip_prefix("data:"));
        serde_json::from_str(event.unwrap_or(&self.body)).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

impl Server {
    pub fn start(hub: &TestHub, flags: &str) -> Self {
        Self::of(Process::start(&mut hub.command(&format!("serve --port 0 {flags}"))))
    }

    pub fn of(process: Process) -> Self {
        process.wait_for_log("/mcp\n");
        let log = process.log();
        let url = log.split_whitespace().find_map(|word| word.strip_suffix("/mcp")).unwrap();
        Self { process, url: url.to_owned() }
    }

    /// `route` is for example `GET /healthz`. An empty token is not sent.
    pub fn send(&self, route: &str, token: &str, headers: &[(&str, &str)], body: &str) -> HttpResponse {
        static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap()
        });
        let (method, path) = route.split_once(' ').unwrap();
        let mut request = CLIENT.request(method.parse().unwrap(), format!("{}{path}", self.url)).body(body.to_owned());
        let content_type =
            if body.starts_with("csrf=") { "application/x-www-form-urlencoded" } else { "application/json" };
        request = request.header("content-type", content_type);
        if headers.iter().all(|(name, _)| *name != "accept") {
            request = request.header("accept", "application/json, text/event-stream");
        }
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        if !token.is_empty() {
            request = request.bearer_auth(token);
        }
        RUNTIME.block_on(async {
            let response = request.send().await.unwrap();
            HttpResponse {
                status: response.status().as_u16(),
                headers: response.headers().clone(),
                body: response.text().await.unwrap(),
            }
        })
    }

    pub fn get(&self, path: &str, token: &str) -> HttpResponse {
        self.send(&format!("GET {path}"), token, &[], "")
    }

    pub fn post(&self, path: &str, token: &str, body: &Value) -> HttpResponse {
        self.send(&format!("POST {path}"), token, &[], &body.to_string())
    }

    /// One request in protocol version 2026-07-28, which has no sessions.
    pub fn mcp(&self, token: &str, method: &str, mut params: Value) -> HttpResponse {
        params["_meta"] = super::McpClient::stateless_meta();
        let mut headers = vec![("mcp-protocol-version", "2026-07-28"), ("mcp-method", method)];
        if let Some(name) = params["name"].as_str() {
            headers.push(("mcp-name", name));
        }
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.send("POST /mcp", token, &headers, &message.to_string())
    }
}

/// An HTTP server on loopback that records each request as `METHOD /path?query`.
pub struct MockServer {
    pub url: String,
    seen: Arc<Mutex<Vec<String>>>,
}

impl MockServer {
    pub fn start(answer: impl Fn(&Parts, String) -> axum::response::Response + Clone + Send + Sync + 'static) -> Self {
        let seen = Arc::<Mutex<Vec<_>>>::default();
        let recorded = seen.clone();
        let handler = move |request: Parts, body: String| {
            recorded.lock().unwrap().push(format!("{} {}", request.method, request.uri));
            std::future::ready(answer(&request, body))
        };
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        RUNTIME.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, seen }
    }

    pub fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}
