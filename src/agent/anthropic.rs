//! Anthropic's Messages API.

use reqwest::RequestBuilder;

use super::Work;
use super::toolbox::Reply;
use super::wire::{Dialect, MOST_PARTS, Step, ToolCall, append};
use crate::domain::{Environment, Model};
use crate::error::{Error, Result};
use crate::net;
use crate::value::{self, Map, Value, json};

/// The API wants a bound, and every current model takes this one.
const MAX_TOKENS: u32 = 8192;
/// Where a call's arguments gather while they stream.
const STREAMED: &str = "partial_json";

pub(super) struct Messages {
    base: String,
    key: String,
    model: String,
}

impl Messages {
    pub fn new(environment: &Environment, model: Model) -> Result<Self> {
        let key = environment
            .setting("ANTHROPIC_API_KEY")
            .ok_or_else(|| Error::invalid("ANTHROPIC_API_KEY is not set").hint("set it in .env"))?;
        let base = environment.setting("ANTHROPIC_BASE_URL").unwrap_or_else(|| "https://api.anthropic.com".into());
        Ok(Self {
            base: base.trim_end_matches('/').trim_end_matches("/v1").to_owned(),
            key,
            model: model.name.unwrap_or_default(),
        })
    }

    pub fn list_models(&self) -> Result<RequestBuilder> {
        Ok(self.signed(net::client()?.get(format!("{}/v1/models", self.base))))
    }

    fn signed(&self, request: RequestBuilder) -> RequestBuilder {
        request.header("x-api-key", &self.key).header("anthropic-version", "2023-06-01")
    }
}

impl Dialect for Messages {
    fn request(&self, work: &Work, messages: &[Value]) -> Result<RequestBuilder> {
        let mut body = json!({ "model": self.model, "max_tokens": MAX_TOKENS, "stream": true, "system": work.role.instructions, "messages": messages });
        let tools = work.toolbox.tools.iter();
        if tools.len() > 0 {
            body["tools"] = tools.map(|tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.params.json() })).collect();
        }
        let request = net::client()?.post(format!("{}/v1/messages", self.base));
        Ok(self.signed(request).json(&body))
    }

    fn absorb(&self, work: &Work, event: &Value, step: &mut Step) {
        let (message, delta) = (event.get("message").unwrap_or(event), &event["delta"]);
        let count = |names: &[&str]| {
            names.iter().filter_map(|name| message["usage"][name].as_u64()).reduce(u64::saturating_add)
        };
        let input = count(&["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]);
        step.usage.input_tokens = input.unwrap_or_default().max(step.usage.input_tokens);
        step.usage.output_tokens = count(&["output_tokens"]).unwrap_or(step.usage.output_tokens);
        let stop_reason = delta["stop_reason"].as_str().or(message["stop_reason"].as_str());
        step.stop_reason = stop_reason.map(String::from).or(step.stop_reason.take());

        let begun = message["content"].as_array().into_iter().flatten().chain(event.get("content_block"));
        let begun: Vec<_> = begun.filter(|block| block.is_object()).take(MOST_PARTS - step.parts.len()).collect();
        for text in begun.iter().copied().chain([delta]).filter_map(|block| block["text"].as_str()) {
            work.show(text);
            step.text.push_str(text);
        }
        step.parts.extend(begun.into_iter().cloned());
        if let Some(block) = event["index"].as_u64().and_then(|index| step.parts.get_mut(index as usize)) {
            for field in
                ["text", "thinking", "signature", STREAMED].into_iter().filter(|field| delta[field].is_string())
            {
                append(&mut block[field], &delta[field]);
            }
        }
    }

    fn calls(&self, step: &Step) -> Vec<ToolCall> {
        let call = |block: &Value| ToolCall {
            id: value::text(&block["id"]).into_owned(),
            name: value::text(&block["name"]).into_owned(),
            args: value::text(block.get(STREAMED).unwrap_or(&block["input"])).into_owned(),
        };
        step.parts.iter().filter(|block| block["type"] == "tool_use").map(call).collect()
    }

    /// Blocks of thinking go back as they came, since the API checks their signatures.
    fn follow_up(&self, mut step: Step, replies: Vec<(ToolCall, Reply)>) -> Vec<Value> {
        step.parts.retain(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
        for block in step.parts.iter_mut().filter_map(Value::as_object_mut) {
            if let Some(streamed) = block.shift_remove(STREAMED) {
                block.insert(
                    "input".into(),
                    serde_json::from_str::<Map>(&value::text(&streamed)).unwrap_or_default().into(),
                );
            }
        }
        let result = |(call, reply): (ToolCall, Reply)| {
            let image = |(kind, data)| json!({ "type": "image", "source": { "type": "base64", "media_type": kind, "data": data } });
            let content: Value = [json!({ "type": "text", "text": reply.text })]
                .into_iter()
                .chain(reply.images.into_iter().map(image))
                .collect();
            json!({ "type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": reply.is_error })
        };
        let results: Value = replies.into_iter().map(result).collect();
        vec![json!({ "role": "assistant", "content": step.parts }), json!({ "role": "user", "content": results })]
    }
}
