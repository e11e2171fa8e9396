//! Lists a server's tools, and gives them names and schemas that models accept.

use std::collections::HashMap;
use std::sync::Arc;

use super::oauth;
use super::server::UpstreamServer;
use super::session::ConnectorSession;
use crate::domain::{Allowlist, Connector, Tool};
use crate::error::{Context, Result};
use crate::schema::Schema;
use crate::value::{self, Map, Value, json};

/// The number of hex digits in the hash that makes a name unique.
const NAME_HASH_LENGTH: usize = 6;

/// One of a server's tools.
pub(super) struct RemoteTool {
    /// The tool's name on the server.
    pub remote_name: String,
    /// The tool's name in the hub, such as `mcp__tickets__search`.
    pub name: String,
    pub description: String,
    pub params: Arc<Schema>,
    pub annotations: Option<Map>,
}

impl RemoteTool {
    /// Logs a warning and returns `None` if the tool's schema is not usable.
    fn new(server_name: &str, tool: rmcp::model::Tool, name: String) -> Option<Self> {
        let schema = flatten_root_combinators(Map::clone(&tool.input_schema), &name);
        let params = match Schema::from_json_schema(schema.into()) {
            Ok(params) => params,
            Err(error) => {
                tracing::warn!("the tool {:?} of the connector \"{server_name}\" is not offered: {error}", tool.name);
                return None;
            }
        };
        Some(Self {
            remote_name: tool.name.into_owned(),
            name,
            description: tool.description.unwrap_or_default().into_owned(),
            params,
            annotations: json!(tool.annotations).as_object().cloned(),
        })
    }

    /// Whether `allowlist` matches either of the tool's names.
    pub fn is_in(&self, allowlist: &Allowlist) -> bool {
        allowlist.matches(&self.remote_name) || allowlist.matches(&self.name)
    }

    pub fn is_read_only(&self) -> bool {
        self.annotations.as_ref().is_some_and(|hints| hints.get("readOnlyHint") == Some(&Value::Bool(true)))
    }
}

pub(super) async fn list_tools(server: &UpstreamServer, session: &ConnectorSession) -> Result<Vec<RemoteTool>> {
    if session.peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
        return Ok(Vec::new());
    }
    let response = session.peer.list_all_tools().await;
    if let Err(failure) = &response
        && let Some(challenge) = failure.auth_challenge()
    {
        return Err(oauth::handle_challenge(server, challenge));
    }
    let tools = response.context(|| "it did not list its tools")?;
    let remote_names: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
    let names = qualified_names(&server.name, &remote_names);
    Ok(tools.into_iter().zip(names).filter_map(|(tool, name)| RemoteTool::new(&server.name, tool, name)).collect())
}

/// Returns a valid name of at most 64 characters for each tool. A name that has to be truncated, or that would collide
/// with another, ends in a hash of the remote name, so that it stays the same from one start to the next.
fn qualified_names(server_name: &str, remote_names: &[&str]) -> Vec<String> {
    let qualify = |remote_name: &str| {
        let sanitized = remote_name.replace(|c| !Tool::is_name_character(c), "_");
        format!("{}{server_name}__{sanitized}", Connector::PREFIX)
    };
    let mut counts = HashMap::<String, usize>::new();
    for remote_name in remote_names {
        *counts.entry(qualify(remote_name)).or_default() += 1;
    }
    let unique_name = |remote_name: &str| {
        let name = qualify(remote_name);
        // In a collision, the tool whose name was already valid keeps it.
        let is_unambiguous = name.ends_with(remote_name) || counts[&name] == 1;
        if name.len() <= Tool::MAX_NAME_LENGTH && is_unambiguous {
            return name;
        }
        let prefix_length = Tool::MAX_NAME_LENGTH - "_".len() - NAME_HASH_LENGTH;
        let hash = value::digest([remote_name]);
        format!("{name:.prefix_length$}_{hash:.NAME_HASH_LENGTH$}")
    };
    remote_names.iter().copied().map(unique_name).collect()
}

/// Model providers reject a whole list of tools if one schema has `anyOf`, `oneOf` or `allOf` at its root. This merges
/// the properties of the subschemas into one object instead. The server still checks how they are combined.
fn flatten_root_combinators(mut schema: Map, tool_name: &str) -> Map {
    for keyword in ["anyOf", "oneOf", "allOf"] {
        let Some(Value::Array(subschemas)) = schema.shift_remove(keyword) else { continue };
        tracing::warn!("the schema of {tool_name} has `{keyword}` at its root, so it is offered as one plain object");
        let mut properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
        for (name, property) in subschemas.iter().filter_map(|subschema| subschema["properties"].as_object()).flatten()
        {
            let merged = properties.entry(name).or_insert_with(|| property.clone());
            if merged != property {
                *merged = json!({ "anyOf": [merged, property] });
            }
        }
        schema.insert("type".into(), "object".into());
        schema.insert("properties".into(), properties.into());
        schema.shift_remove("additionalProperties");
    }
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_valid_short_distinct_and_stable() {
        let long = "x".repeat(55);
        let longer = "x".repeat(56);
        let names = qualified_names("tickets", &["a.b", "a_b", "c.d", &long, &longer]);
        assert_eq!(names[1..3], ["mcp__tickets__a_b", "mcp__tickets__c_d"]);
        assert!(names[0].starts_with("mcp__tickets__a_b_"), "{names:?}");
        assert_eq!(names[3].len(), 64);
        assert_ne!(names[3], names[4]);
        assert_eq!(qualified_names("tickets", &[&long])[0], names[3]);
    }
}
