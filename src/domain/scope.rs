//! Scopes: which callers a definition applies to.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Caller;

/// Where a definition applies. Scopes sort by precedence: of those that include a caller, the greatest wins.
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

    /// Returns the agent, team or flow that the scope belongs to.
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

impl Caller {
    /// Returns the scopes narrower than global that this caller is in.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = Scope> {
        let agent = self.agent.clone().map(Scope::Agent);
        let team = self.team.clone().map(Scope::Team);
        let flow = self.flow.clone().map(Scope::Flow);
        [agent, team, flow].into_iter().flatten()
    }
}
