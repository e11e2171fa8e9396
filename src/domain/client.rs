//! What an MCP client's request carries besides its arguments.

use serde::{Deserialize, Serialize};

use crate::value::Map;

/// A connector passes `meta` and `log_level` on to its server. The rest describes the call's span.
pub struct ClientRequest {
    pub method: &'static str,
    pub protocol_version: Option<String>,
    /// The request's `_meta`, without the keys that MCP itself defines.
    pub meta: Map,
    pub log_level: Option<LogLevel>,
}

/// MCP's log levels, least severe first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl LogLevel {
    pub fn parse(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }
}
