//! What each kind of call asks of the hub, and its result in MCP's shape.

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, GetPromptResult, ReadResourceResult};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::message::CallMethod;
use super::{McpResult, convert, decode_result};
use crate::domain::{Caller, DefinitionKind, ListedTool, Origin};
use crate::error::{Error, ErrorKind};
use crate::hub::{Hub, Request};
use crate::schema::typed;
use crate::store::AuditRow;
use crate::value::{self, Map, Value, json};

/// `request.tool` is the name or the URI that the client gave.
pub async fn run(hub: &Hub, method: CallMethod, request: Request<'_>) -> McpResult<Value> {
    match method {
        CallMethod::CallTool => call_tool(hub, request).await,
        CallMethod::GetPrompt => Box::pin(get_prompt(hub, request)).await,
        CallMethod::ReadResource => Box::pin(read_resource(hub, request)).await,
    }
}

/// A tool that does not exist for the caller is an error of the protocol.
async fn call_tool(hub: &Hub, request: Request<'_>) -> McpResult<Value> {
    let caller = request.caller.clone();
    let name = request.tool;
    let result = if DefinitionKind::of(name) == DefinitionKind::Flow {
        Box::pin(hub.run_flow(request)).await.map(|run| Ok(convert::run_result(&run)))
    } else {
        hub.request(request).await.map(|output| match output.content {
            Some(_) => checked::<CallToolResult>(convert::tool_result(output)),
            None => Ok(convert::tool_result(output)),
        })
    };
    result.unwrap_or_else(|error| match hub.snapshot_for(&caller).hides(&caller, name, &error) {
        true => Err(ErrorData::invalid_params(error.to_string(), None)),
        false => Ok(convert::tool_error(&error)),
    })
}

async fn get_prompt(hub: &Hub, request: Request<'_>) -> McpResult<Value> {
    let name = DefinitionKind::Prompt.qualify(request.tool);
    let all = hub.snapshot().list_kind(DefinitionKind::Prompt, &request.caller);
    let given = request.args.as_object().cloned().unwrap_or_default();
    let args = by_schema(all.iter().find(|listed| listed.name == name), given);
    let output = hub.request(Request { tool: &name, kind: DefinitionKind::Prompt, args, ..request }).await;
    checked::<GetPromptResult>(convert::prompt_result(output.map_err(protocol_error)?))
}

async fn read_resource(hub: &Hub, request: Request<'_>) -> McpResult<Value> {
    let uri = request.tool;
    let (listed, given) = find_resource(hub, &request.caller, uri).inspect_err(|_| {
        let details = json!({ "uri": value::truncate(&hub.mask().text(uri), 500) });
        let row = AuditRow::action(&request.caller, "resource-read", details);
        _ = hub.store().record(&row.refused(&Error::denied("the caller has no resource at that URI")));
    })?;
    let args = by_schema(Some(&listed), given);
    let output = hub.request(Request { tool: &listed.name, kind: DefinitionKind::Resource, args, ..request }).await;
    checked::<ReadResourceResult>(convert::resource_result(&listed, uri, output.map_err(protocol_error)?.value.into()))
}

/// A resource with no variables comes before a template that matches too.
pub fn find_resource(hub: &Hub, caller: &Caller, uri: &str) -> McpResult<(ListedTool, Map)> {
    let all = hub.snapshot().list_kind(DefinitionKind::Resource, caller);
    let matching = all.into_iter().filter_map(|listed| match &listed.origin {
        Origin::Resource(address) => address.arguments(uri).map(|args| (listed, args)),
        _ => None,
    });
    let unknown =
        || ErrorData::resource_not_found(format!("there is no resource {uri:.200}"), Some(json!({ "uri": uri })));
    matching.min_by_key(|(_, args)| args.len()).ok_or_else(unknown)
}

/// Content that a script put together is sent only if it is valid, since a client may drop the connection otherwise.
fn checked<T: DeserializeOwned + Serialize>(result: Value) -> McpResult<Value> {
    let mut result = json!(decode_result::<T>(result)?);
    if let Some(fields) = result.as_object_mut() {
        fields.shift_remove("resultType");
    }
    Ok(result)
}

/// The arguments of prompts and resources are all text.
fn by_schema(listed: Option<&ListedTool>, args: Map) -> Value {
    let retyped = |(name, given): (String, Value)| match (listed, given.as_str()) {
        (Some(listed), Some(text)) => (name.clone(), typed(&listed.params.json()["properties"][&name], text)),
        _ => (name, given),
    };
    // A client's form sends a field that was left blank.
    let is_given =
        |(name, given): &(String, Value)| given != "" || listed.is_none_or(|listed| listed.params.requires(name));
    args.into_iter().filter(is_given).map(retyped).collect()
}

fn protocol_error(error: Error) -> ErrorData {
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::Denied => ErrorData::invalid_params(error.to_string(), None),
        _ => ErrorData::internal_error(error.to_string(), None),
    }
}
