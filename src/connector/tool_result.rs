//! Turns a server's `CallToolResult` into the hub's output or error.

use crate::domain::Output;
use crate::error::{Error, Result};
use crate::value::{Map, Value, json};

/// The output's value is the structured content if there is any, and otherwise the text.
///
/// The output or the error also keeps all that the hub's own MCP client should get.
pub(super) fn into_output(result: Value) -> Result<Output> {
    let mut fields = without_protocol_fields(result);
    let is_error = fields.get("isError") == Some(&Value::Bool(true));
    let error_result = is_error.then(|| json!({ "result": fields }));

    let blocks = match fields.shift_remove("content") {
        Some(Value::Array(blocks)) if blocks.iter().all(|block| block["type"].is_string()) => blocks,
        None | Some(Value::Null) => Vec::new(),
        Some(_) => return Err(Error::failed("the `content` of the server's answer is not a list of content blocks")),
    };
    let has_blocks = !blocks.is_empty();
    let mut output = Output { content: Some(blocks), ..Output::default() };
    if is_error {
        return Err(Error::failed(output.text()).with_relayed_response(error_result));
    }
    let structured = fields.shift_remove("structuredContent").filter(|value| !value.is_null());
    output.value = structured.unwrap_or_else(|| output.text().into());
    if !has_blocks {
        output.content = None;
    }
    output.relayed_fields = Some(fields);
    Ok(output)
}

/// Removes what belongs to the server's protocol version. The hub adds its own, for the version of its client.
pub(super) fn without_protocol_fields(result: Value) -> Map {
    let Value::Object(mut fields) = result else { return Map::new() };
    fields.retain(|name, value| match (name.as_str(), value) {
        ("resultType" | "ttlMs" | "cacheScope", _) => false,
        ("_meta", Value::Object(meta)) => {
            meta.shift_remove("io.modelcontextprotocol/serverInfo");
            !meta.is_empty()
        }
        (name, _) => name != "_meta",
    });
    fields
}
