//! Who calls, and in which scope.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Principal, Surface};

/// A name on a surface, perhaps acting as an agent, in a team or in a flow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    #[serde(rename = "name")]
    pub(crate) principal: Principal,
    pub(crate) surface: Surface,
    pub(crate) agent: Option<String>,
    pub(crate) team: Option<String>,
    pub(crate) flow: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    /// Names the conversation or the client that its calls are part of, so that they share a browser context.
    #[serde(skip)]
    pub(crate) session: Option<String>,
}

impl Caller {
    /// A caller by name, on a surface such as `"api"`. It holds what that name was granted.
    pub fn new(name: impl Into<String>, surface: impl Into<String>) -> Self {
        Self::on_surface(Principal::from(name.into()), Surface::from(surface.into()))
    }

    pub(crate) fn on_surface(principal: Principal, surface: Surface) -> Self {
        Self { principal, surface, agent: None, team: None, flow: None, cwd: None, session: None }
    }

    /// The owner of the hub, at the shell.
    pub(crate) fn local() -> Self {
        Self::on_surface(Principal::Local, Surface::Cli)
    }

    /// The same caller acting as an agent: it gets that agent's tools and no others.
    #[must_use]
    pub fn as_agent(self, agent: impl Into<String>) -> Self {
        Self { agent: Some(agent.into()), ..self }
    }

    /// The same caller in a team's scope.
    #[must_use]
    pub fn in_team(self, team: impl Into<String>) -> Self {
        Self { team: Some(team.into()), ..self }
    }

    /// The caller's name.
    pub fn name(&self) -> &str {
        self.principal.name()
    }

    pub(crate) fn in_new_session(self) -> Self {
        Self { session: Some(crate::clock::random_hex(8)), ..self }
    }

    /// Whoever has the shell can read the hub's files, so nothing is gained by hiding a reason from them.
    pub(crate) fn is_at_shell(&self) -> bool {
        self.surface == Surface::Cli
    }

    /// The scopes narrower than global that this caller is in.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = Scope> {
        let (agent, team, flow) = (self.agent.clone(), self.team.clone(), self.flow.clone());
        [agent.map(Scope::Agent), team.map(Scope::Team), flow.map(Scope::Flow)].into_iter().flatten()
    }
}

/// Where a definition exists. The order is that of precedence: the greatest in reach wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    BuiltIn,
    Global,
    Agent(String),
    Team(String),
    Flow(String),
}

impl Scope {
    pub fn includes(&self, caller: &Caller) -> bool {
        match self {
            Self::BuiltIn | Self::Global => true,
            Self::Agent(name) => caller.agent.as_ref() == Some(name),
            Self::Team(name) => caller.team.as_ref() == Some(name),
            Self::Flow(name) => caller.flow.as_ref() == Some(name),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::BuiltIn => "built-in",
            Self::Global => "global",
            Self::Agent(_) => "agent",
            Self::Team(_) => "team",
            Self::Flow(_) => "flow",
        }
    }

    /// The agent, team or flow that the scope belongs to.
    pub fn owner(&self) -> Option<&str> {
        match self {
            Self::BuiltIn | Self::Global => None,
            Self::Agent(name) | Self::Team(name) | Self::Flow(name) => Some(name),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.owner() {
            Some(owner) => write!(f, "{} \"{owner}\"", self.kind()),
            None => f.write_str(self.kind()),
        }
    }
}
