//! The definitions of agents and teams.

use super::{Allowlist, DefinitionKind, DefinitionSource, Model, tool_name};
use crate::value;

pub struct Agent {
    pub name: String,
    pub source: DefinitionSource,
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub model: Option<Model>,
    pub max_turns: u32,
    /// `None` if it declares no allowlist. Only the hub's default agent gets more tools that way.
    pub tools: Option<Allowlist>,
    /// Whether its file has `"mcpServers": ["*"]`.
    pub has_all_connectors: bool,
    pub agents: Vec<String>,
    pub flows: Vec<String>,
    pub restricted: Vec<String>,
}

impl Agent {
    /// An alias for the hub's default agent, unless an agent has exactly this name.
    pub const DEFAULT: &str = "default";
    pub const DEFAULT_MAX_TURNS: u32 = 20;

    /// Returns the name of the tool that asks this agent. A name that providers would reject is sanitized and
    /// truncated, and gets a hash to keep it unique.
    pub fn tool_name(name: &str) -> String {
        let qualified = DefinitionKind::Agent.qualify(name);
        if tool_name::is_valid(&qualified) {
            return qualified;
        }
        let sanitized = qualified.replace(|c| !tool_name::is_valid_char(c), "_");
        format!("{sanitized:.57}_{:.6}", value::digest([name]))
    }
}

pub struct Team {
    pub name: String,
    pub source: DefinitionSource,
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub lead: Option<String>,
    pub members: Vec<String>,
    pub restricted: Vec<String>,
}

impl Team {
    pub fn has_member(&self, agent: &str) -> bool {
        self.lead.iter().chain(&self.members).any(|member| member == agent)
    }
}
