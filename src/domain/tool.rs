//! The definition of a tool or an override.

use std::sync::Arc;
use std::time::Duration;

use super::{DefinitionSource, Guard, Handler, Origin, Scope, Uses, tool_name};
use crate::error::Error;
use crate::schema::Schema;
use crate::value::Map;

/// One `tool` or `override`. In an override, a field that is `None` is inherited from the wrapped tool.
#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub scope: Scope,
    pub source: DefinitionSource,
    pub origin: Origin,
    pub is_override: bool,
    pub description: Option<String>,
    pub params: Option<Arc<Schema>>,
    pub returns: Option<Arc<Schema>>,
    pub uses: Option<Arc<Uses>>,
    pub timeout: Option<Duration>,
    pub annotations: Option<Map>,
    /// What a connector's server lists besides the fields above, such as `title`, for the hub's own MCP clients.
    pub listing: Option<Arc<Map>>,
    pub guard: Guard,
    pub audience: Audience,
    pub handler: Option<Arc<dyn Handler>>,
    /// Why it cannot be called. A disabled tool still shadows the definitions of its name in wider scopes.
    pub disabled: Option<Error>,
}

impl Tool {
    pub const MAX_NAME_LENGTH: usize = tool_name::MAX_LENGTH;

    pub fn is_name_character(c: char) -> bool {
        tool_name::is_valid_char(c)
    }

    pub fn new(name: String, scope: Scope, source: DefinitionSource, origin: Origin) -> Self {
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
            listing: None,
            guard: Guard::default(),
            audience: Audience::Anyone,
            handler: None,
            disabled: None,
        }
    }

    /// While the variables are withheld, whether it would be disabled even with them.
    pub fn is_turned_off(&self) -> bool {
        let declared = self.source.declared();
        self.disabled.is_some() && (declared["enabled"] == false || !super::refers_to_variable(declared))
    }

    /// Whether this override leaves the arguments and the result alone.
    pub fn is_only_guards(&self) -> bool {
        self.handler.is_none() && self.params.is_none()
    }

    /// Returns the name of the function that declares it in a script.
    pub fn keyword(&self) -> &'static str {
        if self.is_override { "override" } else { "tool" }
    }
}

/// Who a tool is offered to. Guards and allowlists apply in addition.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Anyone,
    /// Agents that list it.
    Agents,
    /// Agents that list it by its name, and not by a glob.
    AgentsByName,
    /// A person on a restricted surface, and the agent that they talk to.
    Person,
    /// Any agent that such a person talks to, whatever its allowlist says.
    PersonsAgent,
    /// Only the flow's own schedule and webhook.
    Triggers,
}
