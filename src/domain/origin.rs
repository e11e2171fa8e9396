//! What implements a tool.

use std::sync::Arc;

use super::{AgentTarget, DefinitionKind, ResourceTemplate, tool_name};

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Script,
    /// An embedded script, or a native tool.
    BuiltIn,
    /// A program or a Python function, which runs in the sandbox.
    External,
    Flow,
    Agent(AgentTarget),
    Browser,
    Prompt,
    Resource(Arc<ResourceTemplate>),
    Database {
        /// It is a secret.
        url: Arc<str>,
    },
    Connector {
        server: String,
        /// Whether the tool is offered to the hub's own MCP clients.
        relayed: bool,
    },
}

impl Origin {
    /// Infers the origin that a tool of this name would have.
    pub fn from_name(name: &str) -> Self {
        let (kind, unqualified) = DefinitionKind::split(name);
        let may_be_relayed = matches!(kind, DefinitionKind::Tool | DefinitionKind::Prompt | DefinitionKind::Resource);
        if may_be_relayed && let Some(rest) = unqualified.strip_prefix(tool_name::CONNECTOR_PREFIX) {
            let server = rest.split_once("__").map_or(rest, |(server, _)| server);
            Self::Connector { server: server.to_owned(), relayed: false }
        } else if kind == DefinitionKind::Flow {
            Self::Flow
        } else {
            Self::Script
        }
    }
}
