//! Converts the hub's definitions and results to their MCP form.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{Implementation, Tool};
use serde::de::DeserializeOwned;

use super::message::McpResult;
use crate::domain::{DefinitionKind, ListedTool, Origin, Output};
use crate::error::Error;
use crate::store::{Run, RunStatus};
use crate::value::{self, Map, Value, json};

const MAX_COMPLETIONS: usize = 100;

pub fn server_info() -> Implementation {
    Implementation::new("hubrun", env!("CARGO_PKG_VERSION"))
}

/// Decodes a result as one of rmcp's types. A failure is the server's fault, so it is an internal error.
pub fn decode_result<T: DeserializeOwned>(result: Value) -> McpResult<T> {
    value::decode(result).map_err(|error| ErrorData::internal_error(format!("the result is not valid: {error}"), None))
}

fn text_block(text: impl Into<Value>) -> Value {
    // `json!` would copy the text, and this moves it.
    let mut block = json!({ "type": "text" });
    block["text"] = text.into();
    block
}

/// Returns the output's content blocks, or one text block if it has none.
fn content_blocks(output: &Output) -> Vec<Value> {
    output.content.clone().unwrap_or_else(|| vec![text_block(output.text())])
}

pub fn tool(listed: ListedTool) -> Tool {
    let input_schema = object_schema(listed.params.json()).unwrap_or_default();
    let mut tool = Tool::new(listed.name, listed.description, input_schema);
    tool.description = tool.description.filter(|description| !description.is_empty());
    tool.annotations = listed.annotations.and_then(|hints| serde_json::from_value(hints.into()).ok());
    if let Some(listing) = &listed.listing {
        tool.title = decode_field(listing, "title");
        tool.icons = decode_field(listing, "icons");
        tool.meta = decode_field(listing, "_meta");
        tool.output_schema = listing.get("outputSchema").and_then(object_schema);
    }
    if let Some(returns) = listed.returns {
        tool.output_schema = object_schema(returns.json());
    }
    tool
}

fn decode_field<T: DeserializeOwned>(fields: &Map, name: &str) -> Option<T> {
    T::deserialize(fields.get(name)?).ok()
}

fn object_schema(schema: &Value) -> Option<Arc<Map>> {
    if schema["type"] != "object" {
        return None;
    }
    schema.as_object().cloned().map(Arc::new)
}

pub fn tool_result(mut output: Output) -> Value {
    let relayed_fields = output.relayed_fields.take();
    let content = match output.content.take() {
        Some(blocks) => blocks,
        // The server sent no blocks.
        None if relayed_fields.is_some() && (output.value.is_object() || output.value == "") => Vec::new(),
        None => vec![text_block(output.text())],
    };
    let mut result = relayed_fields.map_or_else(|| json!({ "isError": false }), Value::from);
    result["content"] = content.into();
    if let Some(structured) = output.into_structured() {
        result["structuredContent"] = structured;
    }
    result
}

/// A connector's failure is passed on as its server sent it.
pub fn tool_error(error: &Error) -> McpResult<Value> {
    if let Some(rpc_error) = relayed_error(error) {
        return Err(rpc_error);
    }
    match error.relayed_response().map(|response| &response["result"]) {
        Some(result) if result["content"].is_array() => Ok(result.clone()),
        _ => Ok(json!({ "isError": true, "content": [text_block(error.to_string())] })),
    }
}

/// Returns the JSON-RPC error that a connector's server answered with.
pub fn relayed_error(error: &Error) -> Option<ErrorData> {
    serde_json::from_value(error.relayed_response()?.get("error")?.clone()).ok()
}

/// A waiting run is not an error, because a model that saw an error might start the flow again.
pub fn run_result(run: &Run) -> Value {
    let mut content = vec![text_block(run.to_json().to_string())];
    if matches!(run.status, RunStatus::Running | RunStatus::Waiting) {
        content.push(text_block(format!(
            "The run is not over. Do not start it again: call run_status with the id \"{}\" to see how it ends.",
            run.id
        )));
    }
    let is_error = matches!(run.status, RunStatus::Failed | RunStatus::Cancelled);
    json!({ "isError": is_error, "content": content, "structuredContent": run.to_json() })
}

pub fn prompt(listed: &ListedTool) -> Value {
    let argument = |(name, schema): (&String, &Value)| {
        let required = listed.params.requires(name);
        json!({ "name": name, "description": schema["description"], "required": required })
    };
    let arguments: Value = listed.params.properties().map(argument).collect();
    let name = DefinitionKind::Prompt.unqualify(&listed.name);
    let Some(listing) = &listed.listing else {
        return json!({ "name": name, "description": listed.description, "arguments": arguments });
    };
    let mut prompt = json!(listing);
    prompt["name"] = name.into();
    prompt["description"] = Some(&*listed.description).filter(|text| !text.is_empty()).into();
    prompt
}

/// A list of `{role, content}` is a conversation. Any other value is a message from the user.
pub fn prompt_result(output: Output) -> Value {
    let messages = match output.value {
        Value::Array(turns) if turns.iter().all(|turn| turn["role"].is_string()) => {
            let mut messages = Vec::new();
            for turn in &turns {
                let content = turn.get("content").unwrap_or(&turn["text"]);
                messages.extend(prompt_messages(&turn["role"], content.clone()));
            }
            messages
        }
        content => prompt_messages(&"user".into(), content),
    };
    json!({ "messages": messages })
}

/// An MCP prompt message has one content block, so each block becomes a message.
fn prompt_messages(role: &Value, content: Value) -> Vec<Value> {
    let blocks = content_blocks(&Output::from(content));
    blocks.into_iter().map(|block| json!({ "role": role, "content": block })).collect()
}

pub fn resource_result(listed: &ListedTool, uri: &str, output: Output) -> Value {
    let declared_type = match &listed.origin {
        Origin::Resource(template) => template.mime_type.as_deref(),
        _ => None,
    };
    let is_plain_text = output.value.is_string() || output.content.is_some();
    let text_type = declared_type.unwrap_or(if is_plain_text { "text/plain" } else { "application/json" });
    let to_contents = |block: Value| match block["type"].as_str() {
        Some("resource") => block["resource"].clone(),
        Some("text") => json!({ "uri": uri, "mimeType": text_type, "text": block["text"] }),
        _ => json!({ "uri": uri, "mimeType": block["mimeType"], "blob": block["data"] }),
    };
    let contents: Value = content_blocks(&output).into_iter().map(to_contents).collect();
    json!({ "contents": contents })
}

/// Completes an argument with the values of its `enum` that begin with `prefix`, in any case.
pub fn completion(listed: Option<&ListedTool>, argument: &str, prefix: &str) -> Value {
    let choices = listed.and_then(|listed| listed.params.json()["properties"][argument]["enum"].as_array());
    let prefix = prefix.to_lowercase();
    let choices = choices.into_iter().flatten().map(value::text);
    let matching: Vec<_> = choices.filter(|choice| choice.to_lowercase().starts_with(&prefix)).collect();
    let values = &matching[..matching.len().min(MAX_COMPLETIONS)];
    json!({ "completion": { "values": values, "total": matching.len(), "hasMore": values.len() < matching.len() } })
}
