//! Lists of MCP servers, such as `.mcp.json`. Each server becomes a connector.

use super::entry::{check_entry, entry_fields, location_of_name};
use super::server_dialects::{self, Placeholders};
use crate::error::{Error, Result};
use crate::load::declare::{DefinitionsBuilder, Fields};
use crate::value::{Map, Value};

/// The JSON pointers at which different clients keep their servers.
const SERVER_LIST_POINTERS: [&str; 4] = ["/mcpServers", "/servers", "/mcp/servers", "/mcp_servers"];
/// The keys beside the servers that are used, or have no meaning.
const EXPECTED_KEYS: [&str; 7] = ["mcpServers", "servers", "mcp", "mcp_servers", "inputs", "$schema", "$comment"];
/// No server is meant to have this many seconds, so such a `timeout` was written in milliseconds.
const MIN_TIMEOUT_IN_MILLIS: f64 = 3601.0;

/// With `is_settings`, the file contains all of a client's settings, and so need not have any servers.
pub fn add_servers(builder: &mut DefinitionsBuilder, mut document: Value, is_settings: bool) -> Result<()> {
    let placeholders = Placeholders::new(builder.input, &document["inputs"]);
    for (name, entry) in take_server_entries(&mut document, is_settings)? {
        add_server(builder, &name, entry, &placeholders);
    }
    let keys = document.as_object().into_iter().flat_map(Map::keys);
    for key in keys.filter(|key| !EXPECTED_KEYS.contains(&key.as_str())) {
        let warning =
            Error::invalid(format!("`{key}` is not used, because the hub reads only this file's MCP servers"));
        let warning = warning.suggest(key, EXPECTED_KEYS).at(location_of_name(builder.input, key));
        builder.diagnostics.warnings.push(warning);
    }
    Ok(())
}

pub fn is_server(entry: &Value) -> bool {
    ["command", "url", "serverUrl", "httpUrl"].iter().any(|field| entry[field].is_string())
}

/// An empty document has no servers.
fn take_server_entries(document: &mut Value, is_settings: bool) -> Result<Map> {
    let listed = SERVER_LIST_POINTERS.iter().find_map(|pointer| document.pointer_mut(pointer).map(Value::take));
    match (listed, document) {
        (Some(Value::Object(servers)), _) => Ok(servers),
        (None, Value::Null) => Ok(Map::new()),
        (None, Value::Object(_)) if is_settings => Ok(Map::new()),
        (None, Value::Object(servers)) if servers.is_empty() || servers.values().any(is_server) => {
            servers.retain(|name, _| !name.starts_with('$'));
            Ok(std::mem::take(servers))
        }
        _ => Err(Error::invalid("expected {\"mcpServers\": {\"name\": {...}}}")),
    }
}

pub fn add_server(builder: &mut DefinitionsBuilder, name: &str, entry: Value, placeholders: &Placeholders) {
    let mut fields = entry_fields(builder.input, "server", name, entry);
    fields.rewrite_strings(|text| Ok(placeholders.replace(text)));
    builder.diagnostics.warnings.extend(milliseconds_warning(&fields));
    server_dialects::translate(&mut fields, builder.environment);
    builder.add_connector(name, &mut fields, None, check_entry);
}

fn milliseconds_warning(fields: &Fields) -> Option<Error> {
    let timeout = fields.peek("timeout")?.as_f64().filter(|timeout| *timeout >= MIN_TIMEOUT_IN_MILLIS)?;
    let warning = Error::invalid(format!("{timeout} is read as seconds, but other clients mean milliseconds"));
    Some(fields.field_error("timeout", warning.hint(format!("for that, write \"{}s\"", timeout / 1000.0))))
}
