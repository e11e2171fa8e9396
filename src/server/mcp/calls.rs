//! Runs each kind of call on the hub, and returns its result in MCP's form.

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, GetPromptResult, ReadResourceResult};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::message::{CallMethod, McpResult};
use super::{convert, resources};
use crate::domain::{Caller, DefinitionKind, ListedTool, Origin};
use crate::error::{Error, ErrorKind};
use crate::hub::{Hub, HubRequest};
use crate::schema::parse_user_input;
use crate::store::AuditRow;
use crate::value::{self, Map, Value, json};

const MAX_AUDITED_URI_LENGTH: usize = 500;

/// `request.tool` is the name or the URI that the client sent.
pub async fn run(hub: &Hub, method: CallMethod, request: HubRequest<'_>) -> McpResult<Value> {
    // The rare branches are boxed to keep every call's future small.
    match method {
        CallMethod::CallTool => call_tool(hub, request).await,
        CallMethod::GetPrompt => Box::pin(get_prompt(hub, request)).await,
        CallMethod::ReadResource => Box::pin(read_resource(hub, request)).await,
    }
}

/// A tool that does not exist for the caller is a protocol error. Any other failure is a result with `isError`.
async fn call_tool(hub: &Hub, request: HubRequest<'_>) -> McpResult<Value> {
    let caller = request.caller.clone();
    let name = request.tool;
    let error = if DefinitionKind::of(name) == DefinitionKind::Flow {
        match Box::pin(hub.run_flow(request)).await {
            Ok(run) => return Ok(convert::run_result(&run)),
            Err(error) => error,
        }
    } else {
        match hub.request(request).await {
            Ok(output) if output.content.is_some() && output.relayed_fields.is_none() => {
                return validate::<CallToolResult>(convert::tool_result(output));
            }
            Ok(output) => return Ok(convert::tool_result(output)),
            Err(error) => error,
        }
    };
    if hub.snapshot_for(&caller).is_hidden_tool_error(&caller, name, &error) {
        return Err(ErrorData::invalid_params(error.to_string(), None));
    }
    convert::tool_error(&error)
}

async fn get_prompt(hub: &Hub, request: HubRequest<'_>) -> McpResult<Value> {
    let name = DefinitionKind::Prompt.qualify(request.tool);
    let prompts = list(hub, DefinitionKind::Prompt, &request.caller).await;
    let prompt = prompts.iter().find(|prompt| prompt.name == name);
    let is_own = prompt.is_some_and(|prompt| prompt.origin == Origin::Prompt);
    let text_args = request.args.as_object().cloned().unwrap_or_default();
    let args = coerce_arguments(prompt.filter(|_| is_own), text_args);
    let result = hub.request(HubRequest { tool: &name, kind: DefinitionKind::Prompt, args, ..request }).await;
    let output = result.map_err(protocol_error)?;
    if is_own { validate::<GetPromptResult>(convert::prompt_result(output)) } else { Ok(output.value) }
}

async fn read_resource(hub: &Hub, request: HubRequest<'_>) -> McpResult<Value> {
    let uri = request.tool;
    let definitions = list(hub, DefinitionKind::Resource, &request.caller).await;
    let (resource, text_args) =
        resources::find(&definitions, uri).inspect_err(|_| audit_unknown_resource(hub, &request.caller, uri))?;
    let is_own = matches!(resource.origin, Origin::Resource(_));
    let args = coerce_arguments(is_own.then_some(resource), text_args);
    let result =
        hub.request(HubRequest { tool: &resource.name, kind: DefinitionKind::Resource, args, ..request }).await;
    let output = result.map_err(protocol_error)?;
    if !is_own {
        return Ok(output.value);
    }
    validate::<ReadResourceResult>(convert::resource_result(resource, uri, output.value.into()))
}

/// Lists the caller's definitions of one kind, after a short wait for the connectors that are starting.
pub async fn list(hub: &Hub, kind: DefinitionKind, caller: &Caller) -> Vec<ListedTool> {
    hub.snapshot_for(caller).await_connectors_with(kind, caller).await;
    hub.snapshot_for(caller).list_kind(kind, caller)
}

/// A read of an unknown URI never reaches the gate, so it is audited here.
fn audit_unknown_resource(hub: &Hub, caller: &Caller, uri: &str) {
    let details = json!({ "uri": value::truncate(&hub.mask().text(uri), MAX_AUDITED_URI_LENGTH) });
    let row = AuditRow::action(caller, "resource-read", details);
    _ = hub.store().record(&row.refused(&Error::denied("the caller has no resource at that URI")));
}

/// Checks content that a script built, since a client may drop the connection if it gets an invalid result.
fn validate<T: DeserializeOwned + Serialize>(result: Value) -> McpResult<Value> {
    let mut result = json!(convert::decode_result::<T>(result)?);
    if let Some(fields) = result.as_object_mut() {
        fields.shift_remove("resultType");
    }
    Ok(result)
}

/// The arguments of prompts and resources arrive as text. This converts them to the types that the schema declares.
fn coerce_arguments(definition: Option<&ListedTool>, args: Map) -> Value {
    let Some(definition) = definition else { return args.into() };
    // A client's form also sends the optional fields that were left blank.
    let is_provided = |(name, value): &(String, Value)| value != "" || definition.params.requires(name);
    let coerce = |(name, value): (String, Value)| {
        let coerced = value.as_str().map(|text| parse_user_input(&definition.params.json()["properties"][&name], text));
        (name, coerced.unwrap_or(value))
    };
    args.into_iter().filter(is_provided).map(coerce).collect()
}

fn protocol_error(error: Error) -> ErrorData {
    if let Some(rpc_error) = convert::relayed_error(&error) {
        return rpc_error;
    }
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::Denied => ErrorData::invalid_params(error.to_string(), None),
        _ => ErrorData::internal_error(error.to_string(), None),
    }
}
