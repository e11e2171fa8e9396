//! Recognizes a configuration file by its path.

use crate::domain::Scope;
use crate::load::source_path::SourcePath;

#[derive(Clone, Copy, PartialEq)]
pub enum ConfigFormat {
    McpServers,
    /// All of a client's settings, of which only the MCP servers are used.
    ClientSettings,
    /// One external tool.
    Tool,
    /// One external tool in `tools/<name>.json`.
    FlatTool,
    /// A list of external tools.
    ToolList,
    AgentJson,
    AgentMarkdown,
    /// `agents/<name>.md`.
    FlatAgent,
    Team,
}

impl ConfigFormat {
    pub fn of(source_path: &SourcePath) -> Option<Self> {
        let scope = source_path.scope();
        // This is also true at the top of the hub, where there is neither a folder nor an owner.
        let is_in_owners_folder = source_path.parent_folder_name() == scope.owner();
        match (source_path.lowercase_file_name().as_str(), scope) {
            (".mcp.json" | "mcp.json" | "mcp-servers.json", _) => Some(Self::McpServers),
            ("nebflow.json" | "claude_desktop_config.json", _) => Some(Self::ClientSettings),
            ("config.toml", _) if source_path.is_in_folder("connectors") => Some(Self::ClientSettings),
            ("tool.json", _) => Some(Self::Tool),
            ("global-tools.json", _) => Some(Self::ToolList),
            ("agent.json", Scope::Agent(_)) if is_in_owners_folder => Some(Self::AgentJson),
            ("agents.md", Scope::Agent(_) | Scope::Global) if is_in_owners_folder => Some(Self::AgentMarkdown),
            ("team.json", Scope::Team(_)) if is_in_owners_folder => Some(Self::Team),
            ("readme.md", _) => None,
            (name, Scope::Agent(owner))
                if name == owner.to_lowercase() + ".md" && source_path.is_in_folder("agents") =>
            {
                Some(Self::FlatAgent)
            }
            (name, _) if name.ends_with(".json") && source_path.is_in_folder("tools") => Some(Self::FlatTool),
            _ => None,
        }
    }
}
