//! Anthropic's Messages API.

use super::format::{PartialReply, Prompt, StopReason, WireFormat, append_delta, items, set_optional};
use crate::agent::model_tools::ModelTool;
use crate::domain::{Message, Reasoning, Role, TokenUsage, ToolCall, ToolImage, ToolResult};
use crate::value::{self, Value, json};

/// The API requires a limit, and thinking counts towards it. Every model of Anthropic's accepts this one.
const MAX_TOKENS: u32 = 32_000;
/// A compatible server may accept no more than this.
const SAFE_MAX_TOKENS: u32 = 8192;
/// The field of a block in which a tool call's arguments accumulate while they are streamed.
const PARTIAL_JSON: &str = "partial_json";

pub struct Anthropic;

impl WireFormat for Anthropic {
    fn route(&self) -> &'static str {
        "messages"
    }

    fn build_request(&self, prompt: &Prompt) -> Value {
        let model = &prompt.endpoint.model;
        let default_max_tokens = match model.reasoning {
            Some(Reasoning::Tokens(budget)) => budget.saturating_add(SAFE_MAX_TOKENS),
            None if !prompt.endpoint.is_anthropic() => SAFE_MAX_TOKENS,
            _ => MAX_TOKENS,
        };
        let mut body = json!({
            "model": model.name(),
            "max_tokens": model.max_tokens.unwrap_or(default_max_tokens),
            "stream": true,
            // This caches the whole request, so the next turn pays in full only for what it adds.
            "cache_control": { "type": "ephemeral" },
            "system": prompt.instructions,
            "messages": prompt.messages.iter().flat_map(to_api_messages).collect::<Value>(),
        });
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(tool_definition).collect();
        }
        set_optional(&mut body, "temperature", model.temperature);
        match model.reasoning {
            None => {}
            Some(Reasoning::Effort("none") | Reasoning::Tokens(0)) => body["thinking"] = json!({ "type": "disabled" }),
            Some(Reasoning::Tokens(budget)) => body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget }),
            Some(Reasoning::Effort(effort)) => {
                body["thinking"] = json!({ "type": "adaptive" });
                body["output_config"] = json!({ "effort": if effort == "minimal" { "low" } else { effort } });
            }
        }
        body
    }

    fn apply_event(&self, event: &Value, reply: &mut PartialReply) {
        // A stream's first event wraps the message. A response that is not streamed is the message itself.
        let message = event.get("message").unwrap_or(event);
        let delta = &event["delta"];
        update_usage(&mut reply.usage, &message["usage"]);
        if let Some(stop_reason) = read_stop_reason(delta).or_else(|| read_stop_reason(message)) {
            reply.stop_reason = Some(stop_reason);
        }
        for block in items(&message["content"]).chain(event.get("content_block")).filter(|block| block.is_object()) {
            reply.text.extend(block["text"].as_str());
            reply.parts.push(block.clone());
        }
        reply.text.extend(delta["text"].as_str());
        if let Some(block) = event["index"].as_u64().and_then(|index| reply.parts.get_mut(index as usize)) {
            for field in ["text", "thinking", "signature", PARTIAL_JSON] {
                if delta[field].is_string() {
                    append_delta(&mut block[field], &delta[field]);
                }
            }
        }
    }

    /// Thinking blocks stay as they are, because the API checks their signatures.
    fn finish(&self, reply: PartialReply) -> (Vec<ToolCall>, Value) {
        let mut blocks = reply.parts;
        blocks.retain(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
        let mut calls = Vec::new();
        for block in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
            let streamed_args = block.as_object_mut().and_then(|block| block.shift_remove(PARTIAL_JSON));
            let args = value::text(streamed_args.as_ref().unwrap_or(&block["input"]));
            let call = ToolCall::new(value::text(&block["id"]), value::text(&block["name"]), args);
            block["input"] = call.args_object();
            calls.push(call);
        }
        (calls, blocks.into())
    }
}

fn tool_definition(tool: &ModelTool) -> Value {
    json!({ "name": tool.name, "description": tool.description, "input_schema": tool.params.json })
}

fn to_api_messages(message: &Message) -> Vec<Value> {
    let role = if message.role == Role::Assistant { "assistant" } else { "user" };
    let content = match &message.original {
        Some(original) => original.content.clone(),
        None if message.calls.is_empty() && message.images.is_empty() => message.text.clone().into(),
        None => {
            let text = (!message.text.trim().is_empty()).then(|| json!({ "type": "text", "text": message.text }));
            text.into_iter()
                .chain(message.images.iter().map(image_block))
                .chain(message.calls.iter().map(tool_use_block))
                .collect()
        }
    };
    let mut messages = vec![json!({ "role": role, "content": content })];
    if !message.calls.is_empty() {
        messages
            .push(json!({ "role": "user", "content": message.results().map(tool_result_block).collect::<Value>() }));
    }
    messages
}

fn image_block(image: &ToolImage) -> Value {
    json!({ "type": "image", "source": { "type": "base64", "media_type": image.mime_type, "data": image.base64 } })
}

fn tool_use_block(call: &ToolCall) -> Value {
    json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.args_object() })
}

fn tool_result_block((call, result): (&ToolCall, &ToolResult)) -> Value {
    let mut content = vec![json!({ "type": "text", "text": result.text })];
    content.extend(result.images.iter().map(image_block));
    json!({ "type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": result.error.is_some() })
}

fn read_stop_reason(message: &Value) -> Option<StopReason> {
    Some(match message["stop_reason"].as_str()? {
        "refusal" => StopReason::Refused(message["stop_details"]["explanation"].as_str().unwrap_or_default().into()),
        other => StopReason::parse(other),
    })
}

/// Events report running totals, and each may leave some of them out.
pub fn update_usage(usage: &mut TokenUsage, reported: &Value) {
    let input_tokens = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]
        .into_iter()
        .filter_map(|field| reported[field].as_u64())
        .fold(0, u64::saturating_add);
    usage.input_tokens = usage.input_tokens.max(input_tokens);
    if let Some(output_tokens) = reported["output_tokens"].as_u64() {
        usage.output_tokens = output_tokens;
    }
}
