//! Who is behind a call.

use std::fmt;

use serde::{Deserialize, Serialize};

const LOCAL: &str = "local";
const ANONYMOUS: &str = "anonymous";
const WORKFLOW_PREFIX: &str = "workflow:";

/// The identity that grants, approvals and audit rows belong to. It is stored and displayed as its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Principal {
    /// Whoever has the shell on the hub's machine.
    Local,
    /// A client without a token. It can be granted nothing.
    Anonymous,
    /// Work that the hub starts itself, such as a scheduled run. The name begins with `workflow:`.
    Workflow(String),
    /// A person or a service, known by a token, a sign-in or `--as`.
    Person(String),
}

impl Principal {
    pub fn workflow(name: &str) -> Self {
        Self::Workflow(format!("{WORKFLOW_PREFIX}{name}"))
    }

    /// The principal that calls the hub's `notify` tool.
    pub fn notifier() -> Self {
        Self::workflow("notify")
    }

    /// Returns the principal that `name` could be confused with, ignoring case. This detects reserved names.
    pub fn resembling(name: &str) -> Self {
        Self::from(name.to_lowercase())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Local => LOCAL,
            Self::Anonymous => ANONYMOUS,
            Self::Workflow(name) | Self::Person(name) => name,
        }
    }
}

/// For a name from the shell, the hub's files or its database. A name from anywhere else is a `Person`.
impl From<String> for Principal {
    fn from(name: String) -> Self {
        match name.as_str() {
            LOCAL => Self::Local,
            ANONYMOUS => Self::Anonymous,
            _ if name.starts_with(WORKFLOW_PREFIX) => Self::Workflow(name),
            _ => Self::Person(name),
        }
    }
}

impl From<Principal> for String {
    fn from(principal: Principal) -> Self {
        principal.name().to_owned()
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
