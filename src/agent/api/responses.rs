//! OpenAI's Responses API. Nothing is stored at the provider, so reasoning comes back encrypted and is sent again.

use super::format::{PartialReply, Prompt, StopReason, WireFormat, items, set_optional};
use crate::agent::model_tools::ModelTool;
use crate::domain::{Message, Reasoning, Role, TokenUsage, ToolCall, ToolImage, ToolResult};
use crate::value::{self, Value, json};

/// The field of a partial reply that says that the current item's text came in pieces.
const IS_STREAMED: &str = "is_streamed";

pub struct Responses;

impl WireFormat for Responses {
    fn route(&self) -> &'static str {
        "responses"
    }

    fn build_request(&self, prompt: &Prompt) -> Value {
        let model = &prompt.endpoint.model;
        let mut body = json!({
            "model": model.name(),
            "instructions": prompt.instructions,
            "input": prompt.messages.iter().flat_map(to_input_items).collect::<Value>(),
            "stream": true,
            "store": false,
        });
        // The models that cannot reason refuse this.
        if !["gpt-3", "gpt-4", "chatgpt", "ft:gpt-4"].iter().any(|family| model.name().starts_with(family)) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(tool_definition).collect();
        }
        let effort = model.reasoning.as_ref().and_then(Reasoning::effort);
        set_optional(&mut body, "reasoning", effort.map(|effort| json!({ "effort": effort })));
        set_optional(&mut body, "max_output_tokens", model.max_tokens);
        set_optional(&mut body, "temperature", model.temperature);
        body
    }

    fn apply_event(&self, event: &Value, reply: &mut PartialReply) {
        match event["type"].as_str() {
            Some("response.output_text.delta") => {
                if reply.fields.insert(IS_STREAMED.into(), true.into()).is_none() {
                    start_paragraph(&mut reply.text);
                }
                reply.text.extend(event["delta"].as_str());
            }
            Some("response.output_item.done") => add_item(&event["item"], reply),
            Some("response.completed" | "response.incomplete" | "response.failed") => {
                end_reply(&event["response"], reply);
            }
            // A response that is not streamed.
            None if event["output"].is_array() => end_reply(event, reply),
            _ => {}
        }
    }

    fn finish(&self, reply: PartialReply) -> (Vec<ToolCall>, Value) {
        let mut output = reply.parts;
        // Reasoning can be sent back only with its content, and with the item that it led to.
        while output.pop_if(|item| item["type"] == "reasoning").is_some() {}
        let is_lost = |item: &Value| {
            item["type"] == "reasoning" && item["encrypted_content"].is_null() && item["content"][0].is_null()
        };
        let has_lost_reasoning = output.iter().any(is_lost);
        let is_call = |item: &&Value| item["type"] == "function_call";
        let calls: Vec<_> = output.iter().filter(is_call).map(to_tool_call).collect();
        if has_lost_reasoning || output.is_empty() {
            output = reply_items(&reply.text, &calls);
        }
        (calls, output.into())
    }
}

fn start_paragraph(text: &mut String) {
    if !text.is_empty() {
        text.push_str("\n\n");
    }
}

fn add_item(item: &Value, reply: &mut PartialReply) {
    let was_streamed = item["type"] == "message" && reply.fields.shift_remove(IS_STREAMED).is_some();
    for part in items(&item["content"]) {
        if let Some(explanation) = part["refusal"].as_str() {
            reply.stop_reason = Some(StopReason::Refused(explanation.into()));
        } else if part["type"] == "output_text" && !was_streamed {
            start_paragraph(&mut reply.text);
            reply.text.extend(part["text"].as_str());
        }
    }
    if item.is_object() {
        reply.parts.push(item.clone());
    }
}

fn end_reply(response: &Value, reply: &mut PartialReply) {
    for item in items(&response["output"]).skip(reply.parts.len()) {
        add_item(item, reply);
    }
    let tokens = |field| response["usage"][field].as_u64().unwrap_or_default();
    reply.usage = TokenUsage { input_tokens: tokens("input_tokens"), output_tokens: tokens("output_tokens") };
    let reason = response["incomplete_details"]["reason"].as_str().or(response["status"].as_str());
    reply.stop_reason.get_or_insert_with(|| StopReason::parse(reason.unwrap_or_default()));
}

fn to_tool_call(item: &Value) -> ToolCall {
    ToolCall::new(value::text(&item["call_id"]), value::text(&item["name"]), value::text(&item["arguments"]))
}

/// Without `strict: false`, the provider would make every optional parameter required.
fn tool_definition(tool: &ModelTool) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.params.json,
        "strict": false,
    })
}

fn to_input_items(message: &Message) -> Vec<Value> {
    let mut input = match &message.original {
        Some(original) => items(&original.content).cloned().collect(),
        None if message.role == Role::Assistant => reply_items(&message.text, &message.calls),
        None => vec![json!({ "role": "user", "content": input_content(&message.text, &message.images) })],
    };
    input.extend(message.results().map(output_item));
    input
}

/// These items have no `id`, so the provider expects no reasoning with them.
fn reply_items(text: &str, calls: &[ToolCall]) -> Vec<Value> {
    let message = (!text.trim().is_empty()).then(|| json!({ "type": "message", "role": "assistant", "content": text }));
    let call_item = |call: &ToolCall| {
        let arguments = call.args_object().to_string();
        json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments })
    };
    message.into_iter().chain(calls.iter().map(call_item)).collect()
}

fn input_content(text: &str, images: &[ToolImage]) -> Value {
    let image_part =
        |image: &ToolImage| json!({ "type": "input_image", "image_url": image.data_url(), "detail": "auto" });
    let parts = [json!({ "type": "input_text", "text": text })].into_iter().chain(images.iter().map(image_part));
    if images.is_empty() { text.into() } else { parts.collect() }
}

fn output_item((call, result): (&ToolCall, &ToolResult)) -> Value {
    let output = input_content(&result.text, &result.images);
    json!({ "type": "function_call_output", "call_id": call.id, "output": output })
}
