//! An MCP server whose tools the hub offers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use url::Url;

use super::{Allowlist, Tool};
use crate::error::Result;

pub struct Connector {
    /// As it stands in its tools' names.
    pub name: String,
    /// What its tools have in common: scope, source, guard and timeout. It also stands for any of them
    /// while the server cannot be asked, so that a wider connector of the same name is not uncovered.
    pub stand_in: Arc<Tool>,
    /// There is none if it is disabled.
    pub transport: Option<Transport>,
    /// The only tools that are taken from the server.
    pub only: Option<Allowlist>,
    /// The tools that callers with no agent get over MCP and the API.
    pub relay: Allowlist,
    /// The values that variables gave to its `env` and `headers`.
    pub secrets: Vec<String>,
}

impl Connector {
    pub const PREFIX: &str = "mcp__";
}

#[derive(Clone, PartialEq)]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String>, cwd: PathBuf },
    Remote { url: Url, headers: BTreeMap<String, String>, protocol: Protocol },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    StreamableHttp,
    Sse,
    /// HTTP+SSE if the server has it, and else Streamable HTTP.
    Either,
}

/// What a connector offers just now: its tools, or why it has none.
pub struct Offer {
    pub connector: Arc<Connector>,
    pub tools: Result<Vec<Arc<Tool>>>,
}
