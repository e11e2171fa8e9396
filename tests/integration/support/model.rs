//! A model on loopback that speaks OpenAI's chat completions. It follows the last prompt literally:
//! `NAME(ARGS)` calls a tool, several in parallel with ` & ` between them, and it then answers with their results.

use std::sync::{Arc, Mutex};

use axum::response::IntoResponse;

use super::{MockServer, TestHub, Value, json, text};

pub struct MockModel {
    pub mock: MockServer,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl MockModel {
    pub fn start() -> Self {
        Self::with(|request| {
            let messages = request["messages"].as_array().unwrap();
            let results: Vec<_> = messages
                .iter()
                .skip(
                    messages
                        .iter()
                        .rposition(|message| message["content"].is_string() && message["role"] == "user")
                        .unwrap(),
                )
                .filter(|message| message["role"] == "tool")
                .map(|message| text(&message["content"]))
                .collect();
            if results.is_empty() {
                text(&messages.last().unwrap()["content"]).into()
            } else {
                format!("got: {}", results.join(" | "))
            }
        })
    }

    /// `reply` gives the model's text or tool calls for a request.
    pub fn with(reply: impl Fn(&Value) -> String + Clone + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<Value>>>::default();
        let recorded = requests.clone();
        let mock = MockServer::start(move |_, body| {
            let request: Value = serde_json::from_str(&body).unwrap();
            recorded.lock().unwrap().push(request.clone());
            ([("content-type", "text/event-stream")], Self::stream(&reply(&request))).into_response()
        });
        Self { mock, requests }
    }

    pub fn stream(reply: &str) -> String {
        let parse_call = |(index, call): (usize, &str)| {
            let (name, args) = call.strip_suffix(')')?.split_once('(').filter(|(name, _)| !name.contains(' '))?;
            Some(json!({ "index": index, "id": format!("c{index}"), "function": { "name": name, "arguments": args } }))
        };
        let delta = match reply.split(" & ").enumerate().map(parse_call).collect::<Option<Vec<_>>>() {
            Some(calls) => json!({ "tool_calls": calls }),
            None => json!({ "content": reply }),
        };
        let usage = json!({ "prompt_tokens": 10, "completion_tokens": 2 });
        format!("data: {}\n\ndata: [DONE]\n\n", json!({ "choices": [{ "delta": delta }], "usage": usage }))
    }

    pub fn behind(&self, hub: TestHub) -> TestHub {
        hub.with_env("OPENAI_BASE_URL", &self.mock.url).with_env("HUBRUN_MODEL", "openai/mock")
    }

    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    /// The tools that the request at `index` offered.
    pub fn tools(&self, index: usize) -> Vec<String> {
        self.requests()[index]["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| text(&tool["function"]["name"]).into())
            .collect()
    }
}

impl TestHub {
    pub fn ask(&self, flags: &str, prompt: &str) -> super::CommandOutput {
        super::CommandOutput::of(self.command(&format!("ask --json {flags}")).arg(prompt))
    }
}
