//! The definitions that a hub's file declares.

use std::sync::Arc;

use super::{Agent, Connector, Flow, Settings, Team, Tool};

/// The script functions that declare a definition, in both languages.
pub const DECLARATIONS: [&str; 11] =
    ["hub", "tool", "override", "agent", "team", "flow", "mcp", "prompt", "resource", "database", "openapi"];

/// Everything that one file declares.
#[derive(Clone, Default)]
pub struct Definitions {
    pub settings: Option<Settings>,
    pub tools: Vec<Arc<Tool>>,
    pub agents: Vec<Arc<Agent>>,
    pub teams: Vec<Arc<Team>>,
    pub flows: Vec<Arc<Flow>>,
    pub connectors: Vec<Arc<Connector>>,
    /// The agent that the hub's top-level `AGENTS.md` declares.
    pub default_agent: Option<String>,
}

impl Definitions {
    /// Returns the tools, followed by each connector's placeholder.
    pub fn tools_and_placeholders(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.tools.iter().chain(self.connectors.iter().map(|connector| &connector.placeholder))
    }
}
