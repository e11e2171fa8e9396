//! OpenAI's chat completions, which Ollama and most other servers speak too.

use reqwest::RequestBuilder;

use super::Work;
use super::toolbox::Reply;
use super::wire::{self, Dialect, MOST_PARTS, Step, ToolCall, append};
use crate::domain::{Environment, Model, Provider, Usage};
use crate::error::{Error, Result};
use crate::net;
use crate::value::{self, Value, json};

/// A model on a server with OpenAI's routes.
pub struct Endpoint {
    base: String,
    key: Option<String>,
    model: String,
}

impl Endpoint {
    pub fn new(environment: &Environment, model: Model) -> Result<Self> {
        let variable = |name| environment.setting(name);
        let (base, key) = match (model.provider, variable("OPENAI_BASE_URL"), variable("OPENAI_API_KEY")) {
            (Provider::Ollama, ..) => (ollama(variable("OLLAMA_HOST").as_deref().unwrap_or("127.0.0.1")), None),
            (Provider::OpenAi, Some(base), key) => (base, key),
            (Provider::OpenAi, None, Some(key)) => ("https://api.openai.com/v1".to_owned(), Some(key)),
            (Provider::OpenAi, None, None) => {
                return Err(Error::invalid("OPENAI_API_KEY is not set")
                    .hint("set it in .env, or set OPENAI_BASE_URL to a server that needs none"));
            }
            _ => return Err(Error::invalid("only openai/NAME and ollama/NAME can be used here")),
        };
        Ok(Self { base: base.trim_end_matches('/').to_owned(), key, model: model.name.unwrap_or_default() })
    }

    fn post(&self, route: &str, mut body: Value) -> Result<RequestBuilder> {
        body["model"] = self.model.clone().into();
        let request = net::client()?.post(format!("{}/{route}", self.base)).json(&body);
        Ok(self.key.iter().fold(request, RequestBuilder::bearer_auth))
    }

    pub(super) fn list_models(&self) -> Result<RequestBuilder> {
        Ok(self.key.iter().fold(net::client()?.get(format!("{}/models", self.base)), RequestBuilder::bearer_auth))
    }

    /// A vector for each text.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let response = wire::send(|| self.post("embeddings", json!({ "input": texts }))).await?;
        let reply: Value = response.json().await.unwrap_or_default();
        let vector = |item: &Value| serde_json::from_value(item["embedding"].clone()).ok();
        let vectors: Vec<_> = reply["data"].as_array().into_iter().flatten().filter_map(vector).collect();
        if vectors.len() == texts.len() {
            Ok(vectors)
        } else {
            Err(Error::failed("the endpoint's reply holds no embeddings"))
        }
    }
}

/// OLLAMA_HOST may leave out the scheme and the port.
fn ollama(host: &str) -> String {
    let host = host.trim_end_matches('/').trim_end_matches("/v1");
    match host.rsplit_once(':') {
        _ if host.contains("://") => format!("{host}/v1"),
        Some((_, port)) if port.parse::<u16>().is_ok() => format!("http://{host}/v1"),
        _ => format!("http://{host}:11434/v1"),
    }
}

pub(super) struct Chat(Endpoint);

impl Chat {
    pub fn new(work: &Work, model: Model) -> Result<Self> {
        Endpoint::new(work.call.context.hub.environment(), model).map(Self)
    }
}

impl Dialect for Chat {
    fn request(&self, work: &Work, messages: &[Value]) -> Result<RequestBuilder> {
        let system = json!({ "role": "system", "content": work.role.instructions });
        let messages: Vec<_> = [&system].into_iter().chain(messages).collect();
        let mut body = json!({ "messages": messages, "stream": true, "stream_options": { "include_usage": true } });
        let tools = work.toolbox.tools.iter().map(|tool| {
            json!({ "type": "function", "function": { "name": tool.name, "description": tool.description, "parameters": tool.params.json() } })
        });
        if tools.len() > 0 {
            body["tools"] = tools.collect();
        }
        self.0.post("chat/completions", body)
    }

    fn absorb(&self, work: &Work, event: &Value, step: &mut Step) {
        let (choice, usage) = (&event["choices"][0], &event["usage"]);
        if let (Some(input_tokens), Some(output_tokens)) =
            (usage["prompt_tokens"].as_u64(), usage["completion_tokens"].as_u64())
        {
            step.usage = Usage { input_tokens, output_tokens };
        }
        step.stop_reason = choice["finish_reason"].as_str().map(String::from).or(step.stop_reason.take());
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        for text in [&delta["content"], &delta["refusal"]].into_iter().filter_map(Value::as_str) {
            work.show(text);
            step.text.push_str(text);
        }
        for piece in delta["tool_calls"].as_array().into_iter().flatten() {
            // Some servers give no index, or the same one for every call, and then the id tells them apart.
            let id = piece["id"].as_str().filter(|id| !id.is_empty());
            let is_same = |part: &Value| {
                id.map_or(piece["index"].is_null() || part["index"] == piece["index"], |id| part["id"] == id)
            };
            let position = step.parts.iter().rposition(is_same).unwrap_or(step.parts.len());
            if position == step.parts.len() && position < MOST_PARTS {
                let id = id.map_or_else(|| format!("call_{}", crate::clock::random_hex(8)), String::from);
                step.parts.push(json!({ "index": piece["index"], "id": id, "name": "", "arguments": "" }));
            }
            if let Some(part) = step.parts.get_mut(position) {
                if part["name"] == "" {
                    append(&mut part["name"], &piece["function"]["name"]);
                }
                append(&mut part["arguments"], &piece["function"]["arguments"]);
            }
        }
    }

    fn calls(&self, step: &Step) -> Vec<ToolCall> {
        let field = |part: &Value, name| value::text(&part[name]).into_owned();
        step.parts
            .iter()
            .map(|part| ToolCall { id: field(part, "id"), name: field(part, "name"), args: field(part, "arguments") })
            .collect()
    }

    fn follow_up(&self, step: Step, replies: Vec<(ToolCall, Reply)>) -> Vec<Value> {
        let call = |(call, _): &(ToolCall, _)| {
            // Some servers parse the history, and would refuse all of it for one broken call.
            let arguments = if serde_json::from_str::<value::Map>(&call.args).is_ok() { &call.args } else { "{}" };
            json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": arguments } })
        };
        let said = json!({ "role": "assistant", "content": step.text, "tool_calls": replies.iter().map(call).collect::<Value>() });
        let results = replies
            .iter()
            .map(|(call, reply)| json!({ "role": "tool", "tool_call_id": call.id, "content": reply.text }));
        // A tool's message cannot hold an image.
        let image = |(kind, data): &(String, String)| json!({ "type": "image_url", "image_url": { "url": format!("data:{kind};base64,{data}") } });
        let images: Vec<_> = replies.iter().flat_map(|(_, reply)| &reply.images).map(image).collect();
        let shown = (!images.is_empty()).then(|| json!({ "role": "user", "content": images }));
        [said].into_iter().chain(results).chain(shown).collect()
    }
}
