//! What the request and response formats of all APIs have in common.

use super::Endpoint;
use crate::agent::model_tools::ModelTool;
use crate::domain::{Message, TokenUsage, ToolCall};
use crate::value::{self, Map, Value};

/// The most tool calls or content blocks that one reply may have.
pub const MAX_REPLY_PARTS: usize = 256;

pub trait WireFormat: Sync {
    fn route(&self) -> &'static str;

    fn build_request(&self, prompt: &Prompt) -> Value;

    /// Adds one streamed event, or a whole response body, to `reply`.
    fn apply_event(&self, event: &Value, reply: &mut PartialReply);

    /// Returns the reply's tool calls, and the reply in the form in which later requests repeat it.
    fn finish(&self, reply: PartialReply) -> (Vec<ToolCall>, Value);
}

/// All that goes into a request.
pub struct Prompt<'a> {
    pub endpoint: &'a Endpoint,
    pub instructions: &'a str,
    pub tools: &'a [ModelTool],
    /// A message has its `original` only if this model wrote it through this API.
    pub messages: &'a [Message],
}

impl Prompt<'_> {
    /// Returns about how many bytes of text it has.
    pub fn size(&self) -> usize {
        let tool_size = |tool: &ModelTool| tool.description.len() + value::size(&tool.params.json).unwrap_or_default();
        let message_bytes: usize = self.messages.iter().map(Message::size).sum();
        self.instructions.len() + self.tools.iter().map(tool_size).sum::<usize>() + message_bytes
    }
}

/// One reply of the model, as far as it has been received.
#[derive(Default)]
pub struct PartialReply {
    pub text: String,
    /// Its tool calls, content blocks or output items, in the provider's format.
    pub parts: Vec<Value>,
    /// Its other fields, in the provider's format.
    pub fields: Map,
    pub usage: TokenUsage,
    pub stop_reason: Option<StopReason>,
}

#[derive(Default)]
pub enum StopReason {
    #[default]
    Finished,
    /// The model goes on when it is sent its own reply.
    Paused,
    TokenLimit,
    ContextFull,
    /// With the model's explanation, which may be empty.
    Refused(String),
    Filtered,
    Other(String),
}

impl StopReason {
    /// Compatible servers borrow each other's words, so one list serves every API. An unknown one is not an answer.
    pub fn parse(reason: &str) -> Self {
        match reason.to_lowercase().as_str() {
            "" | "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "end" | "complete" | "completed" => {
                Self::Finished
            }
            "tool_calls" | "tool_call" | "tool_use" | "function_call" => Self::Finished,
            "pause_turn" => Self::Paused,
            "length" | "max_tokens" | "max_output_tokens" => Self::TokenLimit,
            "model_context_window_exceeded" | "model_length" => Self::ContextFull,
            "refusal" => Self::Refused(String::new()),
            "safety" | "recitation" | "prohibited_content" | "sensitive" => Self::Filtered,
            filter if filter.starts_with("content_filter") => Self::Filtered,
            _ => Self::Other(format!("{reason:.100}")),
        }
    }
}

/// Appends a piece of streamed text to a field.
pub fn append_delta(field: &mut Value, delta: &Value) {
    match (field, delta) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(delta)) => text.push_str(delta),
        (field, delta) => *field = value::text(delta).into(),
    }
}

/// Sets a field of a request, if there is a value for it.
pub fn set_optional(body: &mut Value, field: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        body[field] = value.into();
    }
}

/// Returns the items of a list, or none if it is not one.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
