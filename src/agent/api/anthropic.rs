//! Anthropic's Messages API.

use reqwest::{Method, RequestBuilder};

use super::Endpoint;
use super::{ChatApi, MAX_REPLY_PARTS, ModelReply, ModelToolCall, append_delta};
use crate::agent::session::AgentSession;
use crate::agent::toolbox::ToolResult;
use crate::domain::{ListedTool, TokenUsage};
use crate::error::Result;
use crate::value::{self, Map, Value, json};

/// The API requires a limit, and every current model accepts this one.
const MAX_TOKENS: u32 = 8192;
/// The field of a block in which a tool call's arguments accumulate while they are streamed.
const PARTIAL_JSON: &str = "partial_json";

pub struct AnthropicApi(pub Endpoint);

impl ChatApi for AnthropicApi {
    fn build_request(&self, session: &AgentSession, messages: &[Value]) -> Result<RequestBuilder> {
        let mut body = json!({
            "model": self.0.model.name(),
            "max_tokens": MAX_TOKENS,
            "stream": true,
            "system": session.config.instructions,
            "messages": messages,
        });
        let tools = &session.toolbox.visible_tools;
        if !tools.is_empty() {
            body["tools"] = tools.iter().map(tool_definition).collect();
        }
        Ok(self.0.request(Method::POST, "messages")?.json(&body))
    }

    fn apply_event(&self, session: &AgentSession, event: &Value, reply: &mut ModelReply) {
        // A stream's first event wraps the message. A response that is not streamed is the message itself.
        let message = event.get("message").unwrap_or(event);
        let delta = &event["delta"];
        update_usage(&mut reply.usage, &message["usage"]);
        if let Some(stop_reason) = delta["stop_reason"].as_str().or(message["stop_reason"].as_str()) {
            reply.stop_reason = Some(stop_reason.to_owned());
        }

        let blocks = message["content"].as_array().into_iter().flatten().chain(event.get("content_block"));
        let free_parts = MAX_REPLY_PARTS - reply.parts.len();
        for block in blocks.filter(|block| block.is_object()).take(free_parts) {
            append_text(session, block, reply);
            reply.parts.push(block.clone());
        }
        append_text(session, delta, reply);

        if let Some(block) = event["index"].as_u64().and_then(|index| reply.parts.get_mut(index as usize)) {
            for field in ["text", "thinking", "signature", PARTIAL_JSON] {
                if delta[field].is_string() {
                    append_delta(&mut block[field], &delta[field]);
                }
            }
        }
    }

    fn tool_calls(&self, reply: &ModelReply) -> Vec<ModelToolCall> {
        let to_tool_call = |block: &Value| ModelToolCall {
            id: value::text(&block["id"]).into_owned(),
            name: value::text(&block["name"]).into_owned(),
            args: value::text(block.get(PARTIAL_JSON).unwrap_or(&block["input"])).into_owned(),
        };
        reply.parts.iter().filter(|block| block["type"] == "tool_use").map(to_tool_call).collect()
    }

    /// Thinking blocks are sent back unchanged, because the API checks their signatures.
    fn follow_up_messages(&self, reply: ModelReply, results: Vec<(ModelToolCall, ToolResult)>) -> Vec<Value> {
        let mut blocks = reply.parts;
        blocks.retain(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
        for block in blocks.iter_mut().filter_map(Value::as_object_mut) {
            if let Some(streamed_args) = block.shift_remove(PARTIAL_JSON) {
                let input: Map = serde_json::from_str(&value::text(&streamed_args)).unwrap_or_default();
                block.insert("input".into(), input.into());
            }
        }
        let results: Value = results.iter().map(|(call, result)| tool_result_block(call, result)).collect();
        vec![json!({ "role": "assistant", "content": blocks }), json!({ "role": "user", "content": results })]
    }
}

fn tool_definition(tool: &ListedTool) -> Value {
    json!({ "name": tool.name, "description": tool.description, "input_schema": tool.params.json() })
}

/// Events report running totals, and each may leave some of them out.
fn update_usage(usage: &mut TokenUsage, reported: &Value) {
    let input_tokens = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]
        .into_iter()
        .filter_map(|field| reported[field].as_u64())
        .fold(0, u64::saturating_add);
    usage.input_tokens = usage.input_tokens.max(input_tokens);
    if let Some(output_tokens) = reported["output_tokens"].as_u64() {
        usage.output_tokens = output_tokens;
    }
}

/// Streams the text of a block or a delta, if it has any, and adds it to the reply.
fn append_text(session: &AgentSession, block: &Value, reply: &mut ModelReply) {
    if let Some(text) = block["text"].as_str() {
        session.stream_text(text);
        reply.text.push_str(text);
    }
}

fn tool_result_block(call: &ModelToolCall, result: &ToolResult) -> Value {
    let mut content = vec![json!({ "type": "text", "text": result.text })];
    for image in &result.images {
        let source = json!({ "type": "base64", "media_type": image.mime_type, "data": image.base64 });
        content.push(json!({ "type": "image", "source": source }));
    }
    json!({ "type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": result.is_error })
}
