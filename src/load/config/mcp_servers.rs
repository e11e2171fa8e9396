//! Lists of MCP servers, such as `.mcp.json`. Each server becomes a connector.

use super::entry::{check_entry, entry_fields};
use crate::error::{Error, Result};
use crate::load::declare::DefinitionsBuilder;
use crate::value::{Map, Value};

/// The JSON pointers at which different clients keep their servers.
const SERVER_LIST_POINTERS: [&str; 3] = ["/mcpServers", "/servers", "/mcp/servers"];

pub fn add_servers(builder: &mut DefinitionsBuilder, document: Value) -> Result<()> {
    for (name, entry) in server_entries(document)? {
        add_server(builder, &name, entry);
    }
    Ok(())
}

/// An empty document has no servers.
fn server_entries(mut document: Value) -> Result<Map> {
    let is_empty = document.is_null() || document.as_object().is_some_and(Map::is_empty);
    if is_empty {
        return Ok(Map::new());
    }
    match SERVER_LIST_POINTERS.iter().find_map(|pointer| document.pointer_mut(pointer).map(Value::take)) {
        Some(Value::Object(servers)) => Ok(servers),
        _ => Err(Error::invalid("expected {\"mcpServers\": {\"name\": {...}}}")),
    }
}

pub fn add_server(builder: &mut DefinitionsBuilder, name: &str, entry: Value) {
    let mut fields = entry_fields(builder.input, "server", name, entry);
    fields.accept_alias("type", "transport");
    fields.accept_alias("client_session_timeout_seconds", "timeout");
    if fields.optional("disabled") == Some(true) {
        fields.set("enabled", false.into());
    }
    builder.add_connector(name, &mut fields, None, check_entry);
}
