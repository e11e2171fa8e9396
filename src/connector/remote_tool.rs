//! One tool or prompt of a server, as its listing describes it.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::transport::HeaderParams;
use crate::domain::Allowlist;
use crate::error::{Error, Result};
use crate::schema::{Schema, flatten_root_combinators};
use crate::value::{Map, Value};

pub(super) struct RemoteTool {
    /// Its name on the server.
    pub remote_name: String,
    /// Its name with the connector's prefix, such as `mcp__tickets__search`.
    pub name: String,
    pub description: String,
    pub params: Arc<Schema>,
    pub annotations: Option<Map>,
    pub header_params: Arc<HeaderParams>,
    /// The other fields of its entry that the hub's MCP clients get, such as `title`.
    pub listing: Arc<Map>,
}

impl RemoteTool {
    /// Fails if the tool cannot be used. A malformed optional field is only left out, since one would make some
    /// clients reject the hub's whole list.
    pub fn from_tool(entry: &Value, name: String, mirrors_headers: bool) -> Result<Self> {
        let schema = match &entry["inputSchema"] {
            Value::Object(schema) => flatten(schema.clone(), &name),
            Value::Null => Map::new(),
            _ => return Err(Error::invalid("its `inputSchema` is not an object")),
        };
        let header_params = if mirrors_headers { HeaderParams::of(&entry["inputSchema"])? } else { Default::default() };
        let mut listing = common_fields(entry);
        if Schema::from_server(entry["outputSchema"].clone()).is_ok() {
            listing.insert("outputSchema".into(), entry["outputSchema"].clone());
        }
        Ok(Self {
            params: Schema::from_server(schema.into())?,
            annotations: entry["annotations"].as_object().map(well_formed_annotations),
            header_params: Arc::new(header_params),
            ..Self::new(entry, name, listing)
        })
    }

    pub fn from_prompt(entry: &Value, name: String) -> Result<Self> {
        let mut listing = common_fields(entry);
        if !is_valid::<Option<Vec<rmcp::model::PromptArgument>>>(&entry["arguments"]) {
            return Err(Error::invalid("its `arguments` are malformed"));
        }
        listing.insert("arguments".into(), entry["arguments"].clone());
        listing.insert("name".into(), entry["name"].clone());
        Ok(Self::new(entry, name, listing))
    }

    fn new(entry: &Value, name: String, listing: Map) -> Self {
        let text_of = |field: &str| entry[field].as_str().unwrap_or_default().to_owned();
        Self {
            remote_name: text_of("name"),
            name,
            description: text_of("description"),
            params: Schema::any_object(),
            annotations: None,
            header_params: Arc::default(),
            listing: Arc::new(listing),
        }
    }

    /// Whether `allowlist` matches either of its names.
    pub fn is_in(&self, allowlist: &Allowlist) -> bool {
        allowlist.matches(&self.remote_name) || allowlist.matches(&self.name)
    }

    pub fn is_read_only(&self) -> bool {
        self.annotations.as_ref().is_some_and(|hints| hints.get("readOnlyHint") == Some(&Value::Bool(true)))
    }
}

pub(super) fn is_valid<T: DeserializeOwned>(value: &Value) -> bool {
    T::deserialize(value).is_ok()
}

fn common_fields(entry: &Value) -> Map {
    let mut fields = Map::new();
    for (name, is_well_formed) in [
        ("title", is_valid::<String> as fn(&Value) -> bool),
        ("icons", is_valid::<Vec<rmcp::model::Icon>>),
        ("_meta", is_valid::<Map>),
    ] {
        if is_well_formed(&entry[name]) {
            fields.insert(name.into(), entry[name].clone());
        }
    }
    fields
}

fn well_formed_annotations(annotations: &Map) -> Map {
    let mut annotations = annotations.clone();
    annotations.retain(|name, value| if name == "title" { value.is_string() } else { value.is_boolean() });
    annotations
}

/// The server still checks how the subschemas are combined.
fn flatten(mut schema: Map, tool_name: &str) -> Map {
    for keyword in flatten_root_combinators(&mut schema) {
        tracing::warn!("the schema of {tool_name} has `{keyword}` at its root, so it is offered as one plain object");
    }
    schema
}
