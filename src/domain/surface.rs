//! Surfaces: the ways in which a call arrives at the hub.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a call arrives. It is stored and displayed as its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Surface {
    Cli,
    Mcp,
    Api,
    /// The console.
    Web,
    /// A schedule, a webhook or a notification.
    Workflow,
    /// That of a messaging service, or a token's own label.
    Custom(String),
}

impl Surface {
    pub const BUILT_IN: [Self; 5] = [Self::Cli, Self::Mcp, Self::Api, Self::Web, Self::Workflow];

    pub fn as_str(&self) -> &str {
        match self {
            Self::Cli => "cli",
            Self::Mcp => "mcp",
            Self::Api => "api",
            Self::Web => "web",
            Self::Workflow => "workflow",
            Self::Custom(label) => label,
        }
    }

    /// Whether a person acts here directly, with no model or program in between.
    pub fn is_interactive(&self) -> bool {
        matches!(self, Self::Cli | Self::Web)
    }
}

impl From<String> for Surface {
    fn from(name: String) -> Self {
        let built_in = Self::BUILT_IN.into_iter().find(|surface| surface.as_str() == name);
        built_in.unwrap_or(Self::Custom(name))
    }
}

impl From<Surface> for String {
    fn from(surface: Surface) -> Self {
        surface.as_str().to_owned()
    }
}

impl fmt::Display for Surface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
