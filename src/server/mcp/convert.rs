//! The hub's definitions and results, in the shapes that MCP gives them.

use std::sync::Arc;

use rmcp::model::Tool;

use crate::domain::{DefinitionKind, ListedTool, Origin, Output};
use crate::error::Error;
use crate::store::{Run, RunStatus};
use crate::value::{self, Value, json};

const MOST_COMPLETIONS: usize = 100;

fn text(text: impl Into<Value>) -> Value {
    let mut block = json!({ "type": "text" });
    block["text"] = text.into();
    block
}

pub fn tool(listed: ListedTool) -> Tool {
    let object = |schema: &Value| schema.as_object().filter(|_| schema["type"] == "object").cloned().map(Arc::new);
    let mut tool = Tool::new(listed.name, listed.description, object(listed.params.json()).unwrap_or_default());
    tool.output_schema = listed.returns.and_then(|returns| object(returns.json()));
    tool.annotations = listed.annotations.and_then(|hints| serde_json::from_value(hints.into()).ok());
    tool
}

pub fn tool_result(mut output: Output) -> Value {
    let mut result = json!({ "isError": false });
    result["content"] = output.content.take().unwrap_or_else(|| vec![text(output.text())]).into();
    if let Some(structured) = output.into_structured() {
        result["structuredContent"] = structured;
    }
    result
}

pub fn tool_error(error: &Error) -> Value {
    json!({ "isError": true, "content": [text(error.to_string())] })
}

/// A run that waits is no error: a model that took it for one might start the flow again.
pub fn run_result(run: &Run) -> Value {
    let advice = format!(
        "The run is not over. Do not start it again: call run_status with the id \"{}\" to see how it ends.",
        run.id
    );
    let advice = matches!(run.status, RunStatus::Running | RunStatus::Waiting).then(|| text(advice));
    let content: Value = [text(run.to_json().to_string())].into_iter().chain(advice).collect();
    json!({ "isError": matches!(run.status, RunStatus::Failed | RunStatus::Cancelled), "content": content, "structuredContent": run.to_json() })
}

pub fn prompt(listed: &ListedTool) -> Value {
    let argument = |(name, schema): (&String, &Value)| json!({ "name": name, "description": schema["description"], "required": listed.params.requires(name) });
    let arguments: Value = listed.params.properties().map(argument).collect();
    json!({ "name": DefinitionKind::Prompt.unqualify(&listed.name), "description": listed.description, "arguments": arguments })
}

/// A list of `{role, content}` is a conversation. Anything else is said by the user.
pub fn prompt_result(output: Output) -> Value {
    let said = |role: &Value, content: Value| {
        let content = Output::from(content);
        let blocks = content.content.clone().unwrap_or_else(|| vec![text(content.text())]);
        blocks.into_iter().map(|block| json!({ "role": role, "content": block })).collect::<Vec<_>>()
    };
    let messages = match output.value.as_array().filter(|all| all.iter().all(|one| one["role"].is_string())) {
        Some(all) => {
            all.iter().flat_map(|one| said(&one["role"], one.get("content").unwrap_or(&one["text"]).clone())).collect()
        }
        None => said(&"user".into(), output.value),
    };
    json!({ "messages": messages })
}

pub fn resources(all: &[ListedTool], templates: bool) -> Value {
    let shape = |listed: &ListedTool| match &listed.origin {
        Origin::Resource(address) if address.variables.is_empty() != templates => {
            let (name, key) =
                (DefinitionKind::Resource.unqualify(&listed.name), if templates { "uriTemplate" } else { "uri" });
            Some(
                json!({ "name": name, key: address.uri, "description": listed.description, "mimeType": address.mime_type }),
            )
        }
        _ => None,
    };
    all.iter().filter_map(shape).collect()
}

pub fn resource_result(listed: &ListedTool, uri: &str, output: Output) -> Value {
    let declared = if let Origin::Resource(address) = &listed.origin { address.mime_type.as_deref() } else { None };
    let of_text = declared.unwrap_or(if output.value.is_string() || output.content.is_some() {
        "text/plain"
    } else {
        "application/json"
    });
    let contents = |block: Value| match block["type"].as_str() {
        Some("resource") => block["resource"].clone(),
        Some("text") => json!({ "uri": uri, "mimeType": of_text, "text": block["text"] }),
        _ => json!({ "uri": uri, "mimeType": block["mimeType"], "blob": block["data"] }),
    };
    let blocks = output.content.clone().unwrap_or_else(|| vec![text(output.text())]);
    json!({ "contents": blocks.into_iter().map(contents).collect::<Value>() })
}

/// The values of an `enum` that begin with what has been typed.
pub fn completion(listed: Option<&ListedTool>, argument: &str, typed: &str) -> Value {
    let choices = listed.and_then(|listed| listed.params.json()["properties"][argument]["enum"].as_array());
    let values: Vec<_> = choices
        .into_iter()
        .flatten()
        .map(value::text)
        .filter(|one| one.to_lowercase().starts_with(&typed.to_lowercase()))
        .collect();
    let shown = &values[..values.len().min(MOST_COMPLETIONS)];
    json!({ "completion": { "values": shown, "total": values.len(), "hasMore": shown.len() < values.len() } })
}
