//! OpenAI's chat completions and embeddings, which Ollama and most other servers also implement.

use reqwest::RequestBuilder;

use super::http;
use super::{ChatApi, MAX_REPLY_PARTS, ModelReply, ModelToolCall, append_delta};
use crate::agent::session::AgentSession;
use crate::agent::toolbox::ToolResult;
use crate::domain::{Environment, ListedTool, Model, Provider, TokenUsage};
use crate::error::{Error, Result};
use crate::value::{self, Map, Value, json};
use crate::{clock, net};

/// A model on a server with OpenAI's routes.
pub struct OpenAiEndpoint {
    base_url: String,
    api_key: Option<String>,
    model: String,
}

impl OpenAiEndpoint {
    pub fn new(environment: &Environment, model: Model) -> Result<Self> {
        let (base_url, api_key) = match model.provider {
            Provider::Ollama => (ollama_base_url(environment), None),
            Provider::OpenAi => {
                let api_key = environment.setting("OPENAI_API_KEY");
                (openai_base_url(environment, api_key.is_some())?, api_key)
            }
            _ => return Err(Error::invalid("only openai/NAME and ollama/NAME can be used here")),
        };
        Ok(Self { base_url: base_url.trim_end_matches('/').to_owned(), api_key, model: model.name.unwrap_or_default() })
    }

    fn post_request(&self, route: &str, mut body: Value) -> Result<RequestBuilder> {
        body["model"] = self.model.clone().into();
        let request = net::client_for(&self.base_url)?.post(format!("{}/{route}", self.base_url)).json(&body);
        Ok(self.authenticate(request))
    }

    pub fn list_models_request(&self) -> Result<RequestBuilder> {
        Ok(self.authenticate(net::client_for(&self.base_url)?.get(format!("{}/models", self.base_url))))
    }

    fn authenticate(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.api_key {
            Some(api_key) => request.bearer_auth(api_key),
            None => request,
        }
    }

    /// Returns a vector for each text.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let response = http::send_with_retries(|| self.post_request("embeddings", json!({ "input": texts }))).await?;
        let body: Value = response.json().await.unwrap_or_default();
        let to_vector = |item: &Value| serde_json::from_value(item["embedding"].clone()).ok();
        let vectors: Vec<_> = body["data"].as_array().into_iter().flatten().filter_map(to_vector).collect();
        if vectors.len() != texts.len() {
            return Err(Error::failed("the endpoint's reply contains no embeddings"));
        }
        Ok(vectors)
    }
}

/// OpenAI's own server needs an API key. Another server may not.
fn openai_base_url(environment: &Environment, has_api_key: bool) -> Result<String> {
    match environment.setting("OPENAI_BASE_URL") {
        Some(base_url) => Ok(base_url),
        None if has_api_key => Ok("https://api.openai.com/v1".to_owned()),
        None => Err(Error::invalid("OPENAI_API_KEY is not set")
            .hint("set it in .env, or set OPENAI_BASE_URL to a server that needs none")),
    }
}

/// `OLLAMA_HOST` may leave out the scheme and the port.
fn ollama_base_url(environment: &Environment) -> String {
    let setting = environment.setting("OLLAMA_HOST");
    let host = setting.as_deref().unwrap_or("127.0.0.1").trim_end_matches('/').trim_end_matches("/v1");
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if host.contains("://") {
        format!("{host}/v1")
    } else if has_port {
        format!("http://{host}/v1")
    } else {
        format!("http://{host}:11434/v1")
    }
}

/// The chat completions API of an endpoint.
pub struct OpenAiApi(pub OpenAiEndpoint);

impl ChatApi for OpenAiApi {
    fn build_request(&self, session: &AgentSession, messages: &[Value]) -> Result<RequestBuilder> {
        let system_message = json!({ "role": "system", "content": session.config.instructions });
        let messages: Vec<_> = std::iter::once(&system_message).chain(messages).collect();
        let mut body = json!({ "messages": messages, "stream": true, "stream_options": { "include_usage": true } });
        let tools = &session.toolbox.visible_tools;
        if !tools.is_empty() {
            body["tools"] = tools.iter().map(tool_definition).collect();
        }
        self.0.post_request("chat/completions", body)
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
