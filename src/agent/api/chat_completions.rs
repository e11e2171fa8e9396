//! OpenAI's Chat Completions API, which Azure, Gemini, OpenRouter, Ollama and most other servers also implement.

use super::format::{PartialReply, Prompt, StopReason, WireFormat, append_delta, items, set_optional};
use crate::agent::model_tools::ModelTool;
use crate::clock;
use crate::domain::{Message, Model, Provider, Reasoning, Role, TokenUsage, ToolCall, ToolImage};
use crate::value::{self, Map, Value, json};

/// What Gemini accepts as the signature of a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub struct ChatCompletions;

impl WireFormat for ChatCompletions {
    fn route(&self) -> &'static str {
        "chat/completions"
    }

    fn build_request(&self, prompt: &Prompt) -> Value {
        let model = &prompt.endpoint.model;
        let mut messages = vec![json!({ "role": "system", "content": prompt.instructions })];
        for message in prompt.messages {
            messages.push(to_api_message(prompt, message));
            messages.extend(result_messages(message));
        }
        let mut body = json!({
            "model": model.name(),
            "messages": messages,
            "stream": true,
            "stream_options": { "include_usage": true },
        });
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(tool_definition).collect();
        }
        set_optional(&mut body, max_tokens_field(model), model.max_tokens);
        set_optional(&mut body, "temperature", model.temperature);
        match (&model.reasoning, model.provider) {
            (Some(Reasoning::Tokens(budget)), _) => body["reasoning"] = json!({ "max_tokens": budget }),
            (Some(Reasoning::Effort(effort)), Provider::OpenRouter) => body["reasoning"] = json!({ "effort": effort }),
            (Some(Reasoning::Effort(effort)), _) => body["reasoning_effort"] = json!(effort),
            (None, _) => {}
        }
        if model.provider == Provider::OpenRouter && model.name().starts_with("anthropic/") {
            body["cache_control"] = json!({ "type": "ephemeral" });
        }
        body
    }

    fn apply_event(&self, event: &Value, reply: &mut PartialReply) {
        let tokens = |field| event["usage"][field].as_u64();
        if let Some((input_tokens, completion_tokens)) = tokens("prompt_tokens").zip(tokens("completion_tokens")) {
            // Gemini counts its thinking only in the total.
            let output_tokens = completion_tokens.max(tokens("total_tokens").unwrap_or(0).saturating_sub(input_tokens));
            reply.usage = TokenUsage { input_tokens, output_tokens };
        }
        let choice = &event["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        reply.text.extend(delta["content"].as_str());
        for call_delta in items(&delta["tool_calls"]) {
            merge_tool_call_delta(&mut reply.parts, call_delta);
        }
        merge_reasoning_delta(&mut reply.fields, delta);

        let refusal = delta["refusal"].as_str().unwrap_or_default();
        match (&mut reply.stop_reason, choice["finish_reason"].as_str()) {
            (Some(StopReason::Refused(explanation)), _) => explanation.push_str(refusal),
            (stop_reason, _) if !refusal.is_empty() => *stop_reason = Some(StopReason::Refused(refusal.into())),
            (stop_reason @ (None | Some(StopReason::Finished)), Some(reason)) if !reason.is_empty() => {
                *stop_reason = Some(StopReason::parse(reason));
            }
            _ => {}
        }
    }

    fn finish(&self, mut reply: PartialReply) -> (Vec<ToolCall>, Value) {
        let mut message = json!({ "role": "assistant", "content": reply.text });
        let mut calls = Vec::new();
        let mut api_calls = Vec::new();
        for part in &reply.parts {
            let call =
                ToolCall::new(value::text(&part["id"]), value::text(&part["name"]), value::text(&part["arguments"]));
            let mut api_call = to_api_call(&call);
            set_optional(&mut api_call, "extra_content", part.get("extra_content").cloned());
            api_calls.push(api_call);
            calls.push(call);
        }
        set_optional(&mut message, "tool_calls", Some(api_calls).filter(|calls| !calls.is_empty()));
        // OpenRouter sends the same reasoning in both.
        if reply.fields.contains_key("reasoning_details") {
            reply.fields.shift_remove("reasoning");
        }
        for (field, value) in reply.fields {
            message[field] = value;
        }
        (calls, message)
    }
}

/// OpenAI's reasoning models refuse `max_tokens`, and many other servers know nothing else.
fn max_tokens_field(model: &Model) -> &'static str {
    let has_openai_name =
        matches!(model.name().as_bytes(), [b'g', b'p', b't', b'-', b'0'..=b'9', ..] | [b'o', b'0'..=b'9', ..]);
    match model.provider {
        Provider::Azure => "max_completion_tokens",
        Provider::OpenAi if has_openai_name => "max_completion_tokens",
        _ => "max_tokens",
    }
}

fn tool_definition(tool: &ModelTool) -> Value {
    json!({
        "type": "function",
        "function": { "name": tool.name, "description": tool.description, "parameters": tool.params.json },
    })
}

fn to_api_message(prompt: &Prompt, message: &Message) -> Value {
    if let Some(original) = &message.original {
        return original.content.clone();
    }
    if message.role != Role::Assistant {
        let parts =
            [json!({ "type": "text", "text": message.text })].into_iter().chain(message.images.iter().map(image_part));
        return json!({ "role": "user", "content": if message.images.is_empty() { json!(message.text) } else { parts.collect() } });
    }
    let mut api_message = json!({ "role": "assistant", "content": message.text });

    // Gemini and DeepSeek refuse a reply without its reasoning, even one that another model made.
    let model = &prompt.endpoint.model;
    let is_named = |family| model.provider == Provider::OpenAi && model.name().starts_with(family);
    let has_sent = |pointer| {
        let mut originals = prompt.messages.iter().filter_map(|message| message.original.as_ref());
        originals.any(|original| original.content.pointer(pointer).is_some())
    };
    if !message.calls.is_empty() {
        api_message["tool_calls"] = message.calls.iter().map(to_api_call).collect();
        if model.provider == Provider::Gemini || is_named("gemini") || has_sent("/tool_calls/0/extra_content/google") {
            api_message["tool_calls"][0]["extra_content"] = json!({ "google": { "thought_signature": UNSIGNED } });
        }
    }
    if is_named("deepseek") || has_sent("/reasoning_content") {
        api_message["reasoning_content"] = " ".into();
    }
    api_message
}

fn to_api_call(call: &ToolCall) -> Value {
    // Some servers parse the history, and would reject all of it for one call with invalid arguments.
    let arguments = if serde_json::from_str::<Map>(&call.args).is_ok() { &call.args } else { "{}" };
    json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": arguments } })
}

fn image_part(image: &ToolImage) -> Value {
    json!({ "type": "image_url", "image_url": { "url": image.data_url() } })
}

fn result_messages(message: &Message) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut images = Vec::new();
    for (call, result) in message.results() {
        messages.push(json!({ "role": "tool", "tool_call_id": call.id, "content": result.text }));
        images.extend(result.images.iter().map(image_part));
    }
    // A tool message cannot contain an image, so images follow in a user message.
    if !images.is_empty() {
        messages.push(json!({ "role": "user", "content": images }));
    }
    messages
}

/// Adds a streamed piece of a tool call to the call that it continues, or starts a new call.
fn merge_tool_call_delta(calls: &mut Vec<Value>, delta: &Value) {
    // Some servers send no index, or the same one for every call, and then the id tells the calls apart. With neither,
    // a name begins a call.
    let id = delta["id"].as_str().filter(|id| !id.is_empty());
    let has_name = delta["function"]["name"].as_str().is_some_and(|name| !name.is_empty());
    let is_same_call = |call: &Value| match id {
        Some(id) => call["id"] == id,
        None if delta["index"].is_null() => !has_name,
        None => call["index"] == delta["index"],
    };
    let position = calls.iter().rposition(is_same_call).unwrap_or_else(|| {
        let id = id.map_or_else(|| format!("call_{}", clock::random_hex(8)), String::from);
        calls.push(json!({ "index": delta["index"], "id": id, "name": "", "arguments": "" }));
        calls.len() - 1
    });
    let call = &mut calls[position];
    if call["name"] == "" {
        append_delta(&mut call["name"], &delta["function"]["name"]);
    }
    append_delta(&mut call["arguments"], &delta["function"]["arguments"]);
    set_optional(call, "extra_content", delta["extra_content"].as_object().cloned());
}

/// Collects what reasoning servers need back: DeepSeek's and Ollama's text, OpenRouter's details, Gemini's signature.
fn merge_reasoning_delta(fields: &mut Map, delta: &Value) {
    for field in ["reasoning_content", "reasoning"].into_iter().filter(|field| delta[field].is_string()) {
        append_delta(fields.entry(field).or_insert(Value::Null), &delta[field]);
    }
    if delta["extra_content"].is_object() {
        fields.insert("extra_content".into(), delta["extra_content"].clone());
    }
    for piece in items(&delta["reasoning_details"]).filter_map(Value::as_object) {
        if let Value::Array(details) = fields.entry("reasoning_details").or_insert(json!([])) {
            merge_reasoning_detail(details, piece);
        }
    }
}

/// A detail's text is streamed in pieces, and its signature covers all of it.
fn merge_reasoning_detail(details: &mut Vec<Value>, piece: &Map) {
    let is_continued = |last: &&mut Value| {
        let is_signed = last["signature"].as_str().is_some_and(|signature| !signature.is_empty());
        let is_same = |field| last.get(field) == piece.get(field);
        is_same("type") && is_same("index") && last["type"] != "reasoning.encrypted" && !is_signed
    };
    let Some(last) = details.last_mut().filter(is_continued) else {
        return details.push(piece.clone().into());
    };
    for (field, value) in piece.iter().filter(|(_, value)| !value.is_null()) {
        match field.as_str() {
            "text" | "summary" => append_delta(&mut last[field], value),
            _ => last[field] = value.clone(),
        }
    }
}
