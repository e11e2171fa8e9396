//! The kinds of definition that can be called.

/// All kinds share one namespace and pass one gate. A *qualified name* is a name with its kind's prefix, such as
/// `flow__release`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefinitionKind {
    Tool,
    Flow,
    /// An agent or a team.
    Agent,
    Prompt,
    Resource,
    /// Only `ctx.sql` calls one.
    Database,
}

impl DefinitionKind {
    pub const fn prefix(self) -> &'static str {
        match self {
            Self::Tool => "",
            Self::Flow => "flow__",
            Self::Agent => "agent__",
            Self::Prompt => "prompt__",
            Self::Resource => "resource__",
            // No tool's name has a colon, so none that exists becomes reserved.
            Self::Database => "database:",
        }
    }

    pub fn as_str(self) -> &'static str {
        if self == Self::Tool { "tool" } else { self.prefix().trim_end_matches(['_', ':']) }
    }

    pub fn qualify(self, name: &str) -> String {
        [self.prefix(), name].concat()
    }

    /// Returns the name without its prefix, if the qualified name is of this kind.
    pub fn unqualify(self, qualified_name: &str) -> Option<&str> {
        let (kind, name) = Self::split(qualified_name);
        (kind == self).then_some(name)
    }

    pub fn of(qualified_name: &str) -> Self {
        Self::split(qualified_name).0
    }

    pub fn split(qualified_name: &str) -> (Self, &str) {
        for kind in [Self::Flow, Self::Agent, Self::Prompt, Self::Resource, Self::Database] {
            if let Some(name) = qualified_name.strip_prefix(kind.prefix()) {
                return (kind, name);
            }
        }
        (Self::Tool, qualified_name)
    }

    /// Returns the kind that a caller asks for to reach this one by its qualified name. Flows and agents are listed as
    /// tools.
    pub fn listed_as(self) -> Self {
        match self {
            Self::Tool | Self::Flow | Self::Agent => Self::Tool,
            Self::Prompt | Self::Resource | Self::Database => self,
        }
    }
}
