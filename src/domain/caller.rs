//! Who makes a call, and how it arrives.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Principal, Surface};

/// A principal on a surface, perhaps acting as an agent, in a team or in a flow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    #[serde(rename = "name")]
    pub(crate) principal: Principal,
    pub(crate) surface: Surface,
    pub(crate) agent: Option<String>,
    pub(crate) team: Option<String>,
    pub(crate) flow: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    /// The OAuth client that calls in the principal's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) client: Option<String>,
    /// The only tools that its route offers.
    #[serde(skip)]
    pub(crate) route_tools: Option<&'static [&'static str]>,
    /// Identifies the conversation or client that its calls belong to, so that they share a browser context.
    #[serde(skip)]
    pub(crate) session: Option<String>,
}

impl Caller {
    /// A caller by name, on a surface such as `"api"`. It has the permissions granted to that name.
    pub fn new(name: impl Into<String>, surface: impl Into<String>) -> Self {
        Self::on_surface(Principal::from(name.into()), Surface::from(surface.into()))
    }

    pub(crate) fn on_surface(principal: Principal, surface: Surface) -> Self {
        Self {
            principal,
            surface,
            agent: None,
            team: None,
            flow: None,
            cwd: None,
            client: None,
            route_tools: None,
            session: None,
        }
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
}
