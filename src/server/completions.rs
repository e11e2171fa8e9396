//! `/v1`: agents as models, for front ends that speak OpenAI's chat completions. The tools are the agent's own.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use serde::Deserialize;

use super::ServerState;
use super::auth::Bearer;
use super::chat_stream::{self, ChatStreamItem};
use crate::clock;
use crate::domain::{AgentOptions, ChatMessage, Event, Usage};
use crate::error::{Error, ErrorKind, Result};
use crate::hub::ChatRequest;
use crate::value::{self, Value, json};

#[derive(Deserialize)]
struct Completion {
    model: String,
    messages: Vec<Message>,
    stream: Option<bool>,
    #[serde(default)]
    stream_options: Value,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    #[serde(default)]
    content: Value,
}

impl Message {
    fn text(&self) -> String {
        let parts = self.content.as_array().into_iter().flatten().map(|part| &part["text"]);
        parts.chain([&self.content]).filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
    }
}

impl Completion {
    fn talk(&self) -> Result<ChatRequest> {
        let of = |roles: [&'static str; 2]| {
            self.messages.iter().filter(move |message| roles.contains(&message.role.as_str()))
        };
        let said = |message: &Message| ChatMessage { by_agent: message.role == "assistant", text: message.text() };
        let mut history: Vec<_> = of(["user", "assistant"]).map(said).collect();
        let last = history.pop().filter(|last| !last.by_agent && !last.text.trim().is_empty());
        let prompt = last.ok_or_else(|| Error::invalid("`messages` must end with text from the user"))?.text;
        let notes = of(["system", "developer"]).map(Message::text).reduce(|all, note| format!("{all}\n\n{note}"));
        Ok(ChatRequest {
            to: Some(self.model.clone()),
            prompt,
            agent_options: AgentOptions { history, notes, ..AgentOptions::default() },
            ..ChatRequest::default()
        })
    }
}

fn error_body(error: &Error) -> Value {
    json!({ "error": { "message": error.to_string(), "type": "invalid_request_error", "param": null, "code": error.kind().as_str() } })
}

/// The header keeps OpenAI's clients from asking again, which would run the agent's tools again.
fn error_response(status: StatusCode, error: &Error) -> Response {
    (status, [("x-should-retry", "false")], Json(error_body(error))).into_response()
}

fn failure(error: &Error) -> Response {
    error_response(
        if error.kind() == ErrorKind::Denied { StatusCode::NOT_FOUND } else { super::api::status_of(error) },
        error,
    )
}

fn usage(Usage { input_tokens, output_tokens }: Usage) -> Value {
    json!({ "prompt_tokens": input_tokens, "completion_tokens": output_tokens, "total_tokens": input_tokens.saturating_add(output_tokens) })
}

pub async fn models(State(server): State<Arc<ServerState>>, Bearer(caller): Bearer) -> Json<Value> {
    let model = |name| json!({ "id": name, "object": "model", "created": 0, "owned_by": "hubrun" });
    Json(
        json!({ "object": "list", "data": server.hub.chat_targets(&caller).into_iter().map(model).collect::<Value>() }),
    )
}

pub async fn complete(
    State(server): State<Arc<ServerState>>,
    Bearer(caller): Bearer,
    body: Bytes,
) -> Result<Response, Response> {
    let asked: Completion = super::api::parse_arguments(&body)
        .and_then(value::decode)
        .map_err(|error| failure(&server.hub.mask().error(error)))?;
    let talk = asked.talk().map_err(|error| failure(&error))?;
    let head = json!({ "id": format!("chatcmpl-{}", clock::ordered_id()), "created": clock::now() / 1000, "model": asked.model });
    let with = move |object: &str, choices: Value| {
        let mut whole = head.clone();
        (whole["object"], whole["choices"]) = (object.into(), choices);
        whole
    };
    if asked.stream != Some(true) {
        let answer = server.hub.chat(&caller, talk).await.map_err(|error| failure(&error))?;
        let message = json!({ "role": "assistant", "content": answer.text });
        let mut whole = with("chat.completion", json!([{ "index": 0, "message": message, "finish_reason": "stop" }]));
        whole["usage"] = usage(answer.usage);
        return Ok(Json(whole).into_response());
    }
    let mut pieces = chat_stream::start(&server.hub, caller, talk, |event| match event {
        Event::Text { text } => Some(json!({ "role": "assistant", "content": text })),
        Event::ToolStarted { .. } => Some(json!({ "role": "assistant", "content": "" })),
        _ => None,
    });
    // What fails before anything was said can still have a status.
    let first = match pieces.next().await {
        Some(ChatStreamItem::End(Err(error))) => return Err(failure(&error)),
        first => first,
    };
    let with_usage = asked.stream_options["include_usage"] == true;
    let lines = futures::stream::iter(first).chain(pieces).flat_map(move |piece| {
        let chunk = |delta: Value, end: Option<&str>| {
            with("chat.completion.chunk", json!([{ "index": 0, "delta": delta, "finish_reason": end }]))
        };
        futures::stream::iter(match piece {
            ChatStreamItem::Event(delta) => vec![chunk(delta, None)],
            ChatStreamItem::End(Err(error)) => vec![error_body(&error)],
            ChatStreamItem::End(Ok(answer)) => {
                let mut counted = with("chat.completion.chunk", json!([]));
                counted["usage"] = usage(answer.usage);
                [chunk(json!({}), Some("stop"))]
                    .into_iter()
                    .chain(with_usage.then_some(counted))
                    .chain(["[DONE]".into()])
                    .collect()
            }
        })
    });
    let events = lines.map(|line| Ok::<_, Infallible>(sse::Event::default().data(value::text(&line))));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}
