//! An entry in a listing of tools.

use std::sync::Arc;

use super::{Origin, Scope};
use crate::schema::Schema;
use crate::value::{Map, Value, json};

/// A tool as one caller sees it.
#[derive(PartialEq)]
pub struct ListedTool {
    pub name: String,
    pub description: String,
    pub origin: Origin,
    pub scope: Scope,
    pub source: String,
    pub params: Arc<Schema>,
    pub returns: Option<Arc<Schema>>,
    pub annotations: Option<Map>,
    /// See [`Tool::listing`](super::Tool::listing).
    pub listing: Option<Arc<Map>>,
}

impl ListedTool {
    pub fn to_json(&self) -> Value {
        json!({
            "name": self.name,
            "description": self.description,
            "scope": self.scope.kind(),
            "source": self.source,
            "inputSchema": self.params.json(),
        })
    }
}
