//! What a hub's files declare.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{
    Agent, AgentTarget, Call, Connector, DefinitionKind, Flow, Handler, ResourceTemplate, Scope, Settings, Team, Uses,
};
use crate::error::{Error, Location, Result};
use crate::schema::Schema;
use crate::value::{Map, Value, json};

/// The functions that declare something, in both languages.
pub const DECLARATIONS: [&str; 9] = ["hub", "tool", "override", "agent", "team", "flow", "mcp", "prompt", "resource"];

/// All that one file declares.
#[derive(Clone, Default)]
pub struct Definitions {
    pub settings: Option<Settings>,
    pub tools: Vec<Arc<Tool>>,
    pub agents: Vec<Arc<Agent>>,
    pub teams: Vec<Arc<Team>>,
    pub flows: Vec<Arc<Flow>>,
    pub connectors: Vec<Arc<Connector>>,
    /// The agent of the hub's own `AGENTS.md`.
    pub default_agent: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub location: Location,
    /// A hash of the file, and of the modules and files that it read.
    pub version: Arc<str>,
    /// From `$TOOL_DIR`, so it gives way to the hub's own.
    pub is_from_tool_dir: bool,
}

impl Source {
    /// Of what is part of the program and has no file.
    pub fn built_in(label: &str) -> Self {
        Self {
            location: Location::new(label, None),
            version: env!("CARGO_PKG_VERSION").into(),
            is_from_tool_dir: false,
        }
    }

    /// The file and the start of its version, as the audit log shows them.
    pub fn label(&self) -> String {
        format!("{}@{:.12}", self.location.file, self.version)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Script,
    /// An embedded script, or a native tool.
    BuiltIn,
    External,
    Flow,
    Agent(AgentTarget),
    Browser,
    Prompt,
    Resource(Arc<ResourceTemplate>),
    Connector {
        server: String,
        relayed: bool,
    },
}

impl Origin {
    /// The origin that a tool of this name would have.
    pub fn from_name(name: &str) -> Self {
        match name.strip_prefix(Connector::PREFIX) {
            Some(rest) => {
                Self::Connector { server: rest.split("__").next().unwrap_or(rest).to_owned(), relayed: false }
            }
            None if DefinitionKind::of(name) == DefinitionKind::Flow => Self::Flow,
            None => Self::Script,
        }
    }
}

/// One `tool` or `override`. An override leaves `None` what it inherits.
#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub scope: Scope,
    pub source: Source,
    pub origin: Origin,
    pub is_override: bool,
    pub description: Option<String>,
    pub params: Option<Arc<Schema>>,
    pub returns: Option<Arc<Schema>>,
    pub uses: Option<Arc<Uses>>,
    pub timeout: Option<Duration>,
    pub annotations: Option<Map>,
    pub guard: Guard,
    pub audience: Audience,
    pub handler: Option<Arc<dyn Handler>>,
    /// Why it cannot be called. It keeps its place, so that it never uncovers a wider definition.
    pub disabled: Option<Error>,
}

/// Whom a tool is for, beyond what guards and lists say.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Anyone,
    /// Agents that list it.
    Agents,
    /// Agents that list it by its name, and not by a glob.
    AgentsByName,
    /// A person on a restricted surface, and the agent that they talk to.
    Person,
    /// Any agent that such a person talks to, whatever its list.
    PersonsAgent,
}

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

impl Definitions {
    /// Its tools, and what stands for each connector's.
    pub fn tools_and_placeholders(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.tools.iter().chain(self.connectors.iter().map(|connector| &connector.placeholder))
    }
}

impl Tool {
    /// The longest name that model providers take.
    pub const MAX_NAME_LENGTH: usize = 64;

    pub fn is_name_character(c: char) -> bool {
        c.is_ascii_alphanumeric() || c == '_' || c == '-'
    }

    pub fn new(name: String, scope: Scope, source: Source, origin: Origin) -> Self {
        Self {
            name,
            scope,
            source,
            origin,
            is_override: false,
            description: None,
            params: None,
            returns: None,
            uses: None,
            timeout: None,
            annotations: None,
            guard: Guard::default(),
            audience: Audience::Anyone,
            handler: None,
            disabled: None,
        }
    }

    pub fn keyword(&self) -> &'static str {
        if self.is_override { "override" } else { "tool" }
    }
}

#[derive(Clone, Default)]
pub struct Guard {
    /// The caller must hold all of these.
    pub restricted: Vec<String>,
    pub approval: Option<ApprovalRule>,
}

#[derive(Clone)]
pub struct ApprovalRule {
    /// The permission whose holders decide. With none, the caller confirms in person.
    pub by: Option<String>,
    pub within: Duration,
    pub when: Option<Arc<dyn Condition>>,
}

impl ApprovalRule {
    pub const DEFAULT_WITHIN: Duration = Duration::from_secs(86_400);
}

/// An approval's `when`.
#[async_trait]
pub trait Condition: Send + Sync {
    async fn evaluate(&self, call: Arc<Call>, args: Value) -> Result<bool>;
}
