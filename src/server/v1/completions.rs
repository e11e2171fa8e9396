//! `/v1/chat/completions`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use serde::Deserialize;

use super::{errors, models};
use crate::agent::check_token_budget;
use crate::clock;
use crate::domain::{AgentOptions, Caller, ChatMessage, Dispatcher, Event, FinishReason, TokenUsage};
use crate::error::{Error, ErrorKind, Result};
use crate::hub::{ChatRequest, ChatResponse, Hub};
use crate::server::ServerState;
use crate::server::auth::BearerWithBody;
use crate::server::chat_stream::{self, ChatStreamItem};
use crate::server::trace_context::CallerSpan;
use crate::value::{self, Value, json, parse_arguments};

#[derive(Deserialize)]
struct CompletionRequest {
    model: String,
    messages: Vec<Message>,
    stream: Option<bool>,
    #[serde(default)]
    stream_options: Value,
}

/// One of a request's `messages`. Clients see this type's name in the error for a malformed one.
#[derive(Deserialize)]
struct Message {
    role: String,
    /// A string, or a list of parts.
    #[serde(default)]
    content: Value,
}

impl Message {
    fn text(&self) -> String {
        match &self.content {
            Value::String(text) => text.clone(),
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
            _ => String::new(),
        }
    }
}

impl CompletionRequest {
    fn messages_from(&self, roles: [&'static str; 2]) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(move |message| roles.contains(&message.role.as_str()))
    }

    fn to_chat_request(&self, hub: &Hub, caller: &Caller) -> Result<ChatRequest> {
        let mut history: Vec<_> = self
            .messages_from(["user", "assistant"])
            .map(|message| ChatMessage { by_agent: message.role == "assistant", text: message.text() })
            .collect();
        let prompt = match history.pop() {
            Some(last) if !last.by_agent && !last.text.trim().is_empty() => last.text,
            _ => return Err(Error::invalid("`messages` must end with text from the user")),
        };
        let system_texts = self.messages_from(["system", "developer"]).map(Message::text);
        let notes = system_texts.reduce(|joined, text| format!("{joined}\n\n{text}"));
        let bare_agent = models::agent_without_tools(hub, caller, &self.model);
        let without_tools = bare_agent.is_some();
        Ok(ChatRequest {
            to: Some(bare_agent.unwrap_or_else(|| self.model.clone())),
            prompt,
            agent_options: AgentOptions {
                history,
                extra_instructions: notes,
                without_tools,
                ..AgentOptions::default()
            },
            accepts_refusal: true,
            ..ChatRequest::default()
        })
    }
}

/// Builds the JSON objects of one completion, which all share an id, a time and a model.
struct CompletionEncoder {
    shared_fields: Value,
    /// Whether a stream reports its token usage in a last chunk.
    include_usage: bool,
}

impl CompletionEncoder {
    fn new(request: &CompletionRequest) -> Self {
        let id = format!("chatcmpl-{}", clock::ordered_id());
        Self {
            shared_fields: json!({ "id": id, "created": clock::now() / 1000, "model": request.model }),
            include_usage: request.stream_options["include_usage"] == true,
        }
    }

    fn object(&self, kind: &str, choices: Value) -> Value {
        let mut object = self.shared_fields.clone();
        object["object"] = kind.into();
        object["choices"] = choices;
        object
    }

    fn completion(&self, response: &ChatResponse) -> Value {
        let mut message = json!({ "role": "assistant", "content": response.text });
        if let Some(refusal) = &response.refusal {
            message["refusal"] = refusal.as_str().into();
        }
        let choices = json!([{ "index": 0, "message": message, "finish_reason": response.finish_reason }]);
        let mut completion = self.object("chat.completion", choices);
        completion["usage"] = usage_json(response.usage);
        completion
    }

    fn chunk(&self, delta: Value, finish_reason: Option<FinishReason>) -> Value {
        self.object("chat.completion.chunk", json!([{ "index": 0, "delta": delta, "finish_reason": finish_reason }]))
    }

    /// Returns the data of each server-sent event that `item` becomes.
    fn stream_events(&self, item: ChatStreamItem) -> Vec<Value> {
        match item {
            ChatStreamItem::Event(delta) => vec![self.chunk(delta, None)],
            ChatStreamItem::End(Err(error)) => vec![errors::body(&error)],
            ChatStreamItem::End(Ok(response)) => {
                let refusal = response.refusal.map(|refusal| json!({ "role": "assistant", "refusal": refusal }));
                let mut events: Vec<_> = refusal.map(|delta| self.chunk(delta, None)).into_iter().collect();
                events.push(self.chunk(json!({}), Some(response.finish_reason)));
                if self.include_usage {
                    let mut usage_chunk = self.object("chat.completion.chunk", json!([]));
                    usage_chunk["usage"] = usage_json(response.usage);
                    events.push(usage_chunk);
                }
                events.push("[DONE]".into());
                events
            }
        }
    }
}

pub async fn complete(
    State(server): State<Arc<ServerState>>,
    CallerSpan(span): CallerSpan,
    BearerWithBody(caller, body): BearerWithBody,
) -> Result<Response, Response> {
    let request: CompletionRequest = parse_arguments(&body)
        .and_then(value::decode)
        .map_err(|error| errors::response(&server.hub.mask().error(error)))?;
    let chat = request.to_chat_request(&server.hub, &caller).map_err(|error| errors::response(&error))?;
    let chat = ChatRequest { span, ..chat };
    let encoder = CompletionEncoder::new(&request);
    let failed = |error| failure_response(&server.hub, &caller, &error);
    if request.stream != Some(true) {
        let response = server.hub.chat(&caller, chat).await.map_err(failed)?;
        return Ok(Json(encoder.completion(&response)).into_response());
    }

    let mut items = chat_stream::start(&server.hub, caller.clone(), chat, delta_for);
    // A failure before the first event can still set the HTTP status.
    let first = match items.next().await {
        Some(ChatStreamItem::End(Err(error))) => return Err(failed(error)),
        first => first,
    };
    let events = futures::stream::iter(first)
        .chain(items)
        .flat_map(move |item| futures::stream::iter(encoder.stream_events(item)))
        .map(|data| Ok::<_, Infallible>(sse::Event::default().data(value::text(&data))));
    // The header stops nginx from holding the stream back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}

fn delta_for(event: Event) -> Option<Value> {
    match event {
        Event::Text { text } => Some(json!({ "role": "assistant", "content": text })),
        Event::ToolStarted { .. } => Some(json!({ "role": "assistant", "content": "" })),
        _ => None,
    }
}

fn usage_json(TokenUsage { input_tokens, output_tokens }: TokenUsage) -> Value {
    json!({
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens.saturating_add(output_tokens),
    })
}

fn failure_response(hub: &Hub, caller: &Caller, error: &Error) -> Response {
    let is_over_budget = || check_token_budget(hub.store(), hub.snapshot().limits(), caller).is_err();
    if error.kind() == ErrorKind::Denied && is_over_budget() {
        errors::over_budget(error)
    } else {
        errors::response(error)
    }
}
