//! OpenAI's chat completions and embeddings, which Ollama and most other servers also implement.

use reqwest::{Method, RequestBuilder};

use super::Endpoint;
use super::{ChatApi, MAX_REPLY_PARTS, ModelReply, ModelToolCall, append_delta};
use crate::agent::session::AgentSession;
use crate::agent::toolbox::ToolResult;
use crate::clock;
use crate::domain::{ListedTool, TokenUsage};
use crate::error::Result;
use crate::value::{self, Map, Value, json};

/// The chat completions API of an endpoint.
pub struct OpenAiApi(pub Endpoint);

impl ChatApi for OpenAiApi {
    fn build_request(&self, session: &AgentSession, messages: &[Value]) -> Result<RequestBuilder> {
        let system_message = json!({ "role": "system", "content": session.config.instructions });
        let messages: Vec<_> = std::iter::once(&system_message).chain(messages).collect();
        let mut body = json!({ "messages": messages, "stream": true, "stream_options": { "include_usage": true } });
        let tools = &session.toolbox.visible_tools;
        if !tools.is_empty() {
            body["tools"] = tools.iter().map(tool_definition).collect();
        }
        body["model"] = self.0.model.name().into();
        Ok(self.0.request(Method::POST, "chat/completions")?.json(&body))
    }

    fn apply_event(&self, session: &AgentSession, event: &Value, reply: &mut ModelReply) {
        if let Some(input_tokens) = event["usage"]["prompt_tokens"].as_u64()
            && let Some(output_tokens) = event["usage"]["completion_tokens"].as_u64()
        {
            reply.usage = TokenUsage { input_tokens, output_tokens };
        }
        let choice = &event["choices"][0];
        if let Some(stop_reason) = choice["finish_reason"].as_str() {
            reply.stop_reason = Some(stop_reason.to_owned());
        }
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        for text in [&delta["content"], &delta["refusal"]].into_iter().filter_map(Value::as_str) {
            session.stream_text(text);
            reply.text.push_str(text);
        }
        for call_delta in delta["tool_calls"].as_array().into_iter().flatten() {
            merge_tool_call_delta(&mut reply.parts, call_delta);
        }
    }

    fn tool_calls(&self, reply: &ModelReply) -> Vec<ModelToolCall> {
        let to_tool_call = |part: &Value| ModelToolCall {
            id: value::text(&part["id"]).into_owned(),
            name: value::text(&part["name"]).into_owned(),
            args: value::text(&part["arguments"]).into_owned(),
        };
        reply.parts.iter().map(to_tool_call).collect()
    }

    fn follow_up_messages(&self, reply: ModelReply, results: Vec<(ModelToolCall, ToolResult)>) -> Vec<Value> {
        let tool_calls: Value = results.iter().map(|(call, _)| tool_call_for_history(call)).collect();
        let mut messages = vec![json!({ "role": "assistant", "content": reply.text, "tool_calls": tool_calls })];
        let mut images = Vec::new();
        for (call, result) in &results {
            messages.push(json!({ "role": "tool", "tool_call_id": call.id, "content": result.text }));
            for image in &result.images {
                images.push(json!({ "type": "image_url", "image_url": { "url": image.data_url() } }));
            }
        }
        // A tool message cannot contain an image, so images follow in a user message.
        if !images.is_empty() {
            messages.push(json!({ "role": "user", "content": images }));
        }
        messages
    }
}

fn tool_definition(tool: &ListedTool) -> Value {
    json!({
        "type": "function",
        "function": { "name": tool.name, "description": tool.description, "parameters": tool.params.json() },
    })
}

/// Adds a streamed piece of a tool call to the call that it continues, or starts a new call.
fn merge_tool_call_delta(calls: &mut Vec<Value>, delta: &Value) {
    // Some servers send no index, or the same one for every call, and then the id tells the calls apart.
    let id = delta["id"].as_str().filter(|id| !id.is_empty());
    let is_same_call = |call: &Value| match id {
        Some(id) => call["id"] == id,
        None => delta["index"].is_null() || call["index"] == delta["index"],
    };
    let position = match calls.iter().rposition(is_same_call) {
        Some(position) => position,
        None if calls.len() >= MAX_REPLY_PARTS => return,
        None => {
            let id = id.map_or_else(|| format!("call_{}", clock::random_hex(8)), String::from);
            calls.push(json!({ "index": delta["index"], "id": id, "name": "", "arguments": "" }));
            calls.len() - 1
        }
    };
    let call = &mut calls[position];
    if call["name"] == "" {
        append_delta(&mut call["name"], &delta["function"]["name"]);
    }
    append_delta(&mut call["arguments"], &delta["function"]["arguments"]);
}

fn tool_call_for_history(call: &ModelToolCall) -> Value {
    // Some servers parse the history, and would reject all of it for one call with invalid arguments.
    let arguments = if serde_json::from_str::<Map>(&call.args).is_ok() { &call.args } else { "{}" };
    json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": arguments } })
}
