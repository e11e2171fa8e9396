//! The tool-calling loop for a model behind an HTTP API: ask, run the calls that it makes, and ask again.

pub mod anthropic;
pub mod chat_completions;
mod embeddings;
mod endpoint;
pub mod http;

pub use endpoint::Endpoint;

use futures::StreamExt;
use futures::future::join_all;
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Response};

use crate::agent::session::AgentSession;
use crate::agent::toolbox::ToolResult;
use crate::domain::{ChatMessage, TokenUsage};
use crate::error::{Context, Error, Result};
use crate::value::{self, Value, json};

/// The most tool calls or content blocks that one reply may have.
pub const MAX_REPLY_PARTS: usize = 256;

/// One provider's request and response format. Messages stay in that format throughout.
pub trait ChatApi: Sync {
    fn build_request(&self, session: &AgentSession, messages: &[Value]) -> Result<RequestBuilder>;

    /// Adds one streamed event, or a whole response body, to `reply`, and streams its text to the caller.
    fn apply_event(&self, session: &AgentSession, event: &Value, reply: &mut ModelReply);

    fn tool_calls(&self, reply: &ModelReply) -> Vec<ModelToolCall>;

    /// Returns the messages to append to the conversation: the model's reply, then the results of its tool calls.
    fn follow_up_messages(&self, reply: ModelReply, results: Vec<(ModelToolCall, ToolResult)>) -> Vec<Value>;
}

/// One reply of the model, as far as it has been received.
#[derive(Default)]
pub struct ModelReply {
    pub text: String,
    /// Its tool calls or content blocks, in the provider's format.
    pub parts: Vec<Value>,
    pub usage: TokenUsage,
    pub stop_reason: Option<String>,
}

pub struct ModelToolCall {
    pub id: String,
    pub name: String,
    /// JSON text, which the model may have got wrong.
    pub args: String,
}

/// Appends a piece of streamed text to a field.
pub fn append_delta(field: &mut Value, delta: &Value) {
    match (field, delta) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(delta)) => text.push_str(delta),
        (field, delta) => *field = value::text(delta).into(),
    }
}

/// Returns the text of the model's first reply that calls no tool.
pub async fn converse(session: &AgentSession<'_>, api: &impl ChatApi, conversation: &[ChatMessage]) -> Result<String> {
    let mut messages: Vec<_> = conversation.iter().map(to_api_message).collect();
    for turn in 1..=session.config.max_turns {
        let response = http::send_with_retries(|| api.build_request(session, &messages)).await?;
        let reply = read_reply(session, api, response).await?;
        session.add_usage(reply.usage);
        let calls = api.tool_calls(&reply);
        if calls.is_empty() {
            return Ok(final_text(session, reply));
        }
        // After the last turn the model could not see the results, so the tools are not called.
        if turn < session.config.max_turns {
            session.end_paragraph();
            let pending = calls.iter().map(|call| session.toolbox.parse_and_call_tool(&call.name, &call.args));
            let results = join_all(pending).await;
            messages.extend(api.follow_up_messages(reply, calls.into_iter().zip(results).collect()));
        }
    }
    Err(session.max_turns_error())
}

fn to_api_message(message: &ChatMessage) -> Value {
    let role = if message.by_agent { "assistant" } else { "user" };
    json!({ "role": role, "content": message.text })
}

/// Returns the reply's text. If the token limit truncated it, a marker is appended and streamed.
fn final_text(session: &AgentSession, mut reply: ModelReply) -> String {
    if matches!(reply.stop_reason.as_deref(), Some("length" | "max_tokens")) {
        let marker = "… [cut: the model reached its limit]";
        session.stream_text(marker);
        reply.text.push_str(marker);
    }
    reply.text
}

async fn read_reply(session: &AgentSession<'_>, api: &impl ChatApi, response: Response) -> Result<ModelReply> {
    let limits = session.call.context.hub.limits();
    let incomplete_reply = || "the model's reply ended before it was complete";
    let mut reply = ModelReply::default();
    let mut received_bytes = 0;
    let mut handle_event = |data: &str| {
        received_bytes += data.len();
        let event = serde_json::from_str(data).context(|| "the model's reply is not JSON")?;
        if let Some(message) = http::error_message(&event) {
            return Err(Error::failed(format!("the model's provider failed: {message}")));
        }
        if received_bytes > limits.result.0 * 4 {
            return Err(limits.too_large("the model's reply"));
        }
        api.apply_event(session, &event, &mut reply);
        Ok(())
    };

    // Some compatible servers answer in one piece, although they were asked to stream.
    if is_json(&response) {
        handle_event(&response.text().await.context(incomplete_reply)?)?;
        return Ok(reply);
    }
    let mut events = std::pin::pin!(sse_stream::SseStream::from_bytes_stream(response.bytes_stream()));
    while let Some(event) = events.next().await {
        match event.context(incomplete_reply)?.data.as_deref().map(str::trim) {
            Some("[DONE]") => return Ok(reply),
            Some("") | None => {}
            Some(data) => handle_event(data)?,
        }
    }
    if reply.stop_reason.is_none() {
        return Err(Error::failed(incomplete_reply()));
    }
    Ok(reply)
}

fn is_json(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    content_type.is_some_and(|content_type| content_type.as_bytes().starts_with(b"application/json"))
}
