//! The definitions of one name that a caller has in scope: a tool, the overrides on top, and what it hides.

use std::sync::{Arc, LazyLock};

use crate::domain::{ApprovalRule, Audience, Handler, Origin, Scope, Tool};
use crate::error::Error;
use crate::schema::Schema;

pub struct Chain<'a> {
    /// Sorted weakest first. Those before `root` are hidden, and those after it are overrides.
    definitions: Vec<&'a Tool>,
    /// The index of the strongest definition that is not an override.
    root: usize,
    /// In a chain of a run's pinned scripts, these are the definitions whose guards apply instead.
    live_definitions: Option<Vec<&'a Tool>>,
}

/// An approval rule, and the index of the layer whose arguments the approver is shown.
pub struct LayerApproval<'a> {
    pub layer: usize,
    pub rule: &'a ApprovalRule,
}

impl<'a> Chain<'a> {
    /// Returns `None` if there is no tool, even if there are overrides.
    pub(super) fn new(definitions: Vec<&'a Tool>, live_definitions: Option<Vec<&'a Tool>>) -> Option<Self> {
        let root = definitions.iter().rposition(|tool| !tool.is_override)?;
        Some(Self { definitions, root, live_definitions })
    }

    /// Returns the outermost layer, where a call enters.
    pub fn top(&self) -> Layer<'_> {
        self.layer(self.definitions.len() - 1)
    }

    pub fn layer(&self, index: usize) -> Layer<'_> {
        Layer { chain: self, index }
    }

    /// Returns the tool and its overrides, innermost first.
    pub fn active_definitions(&self) -> &[&'a Tool] {
        &self.definitions[self.root..]
    }

    pub fn origin(&self) -> &'a Origin {
        &self.definitions[self.root].origin
    }

    pub fn audience(&self) -> Audience {
        self.definitions[self.root].audience
    }

    /// Returns the widest scope of any definition. A built-in tool that is hidden does not count.
    pub fn widest_scope(&self) -> &'a Scope {
        for (index, tool) in self.definitions.iter().enumerate() {
            if index >= self.root || tool.scope != Scope::BuiltIn {
                return &tool.scope;
            }
        }
        &Scope::BuiltIn
    }

    pub fn disabled_reason(&self) -> Option<&'a Error> {
        self.active_definitions().iter().find_map(|tool| tool.disabled.as_ref())
    }

    /// The guards of hidden definitions apply too, so that a narrower definition cannot remove a guard.
    pub fn guarding_definitions(&self) -> &[&'a Tool] {
        self.live_definitions.as_ref().unwrap_or(&self.definitions)
    }

    /// Returns the permissions that the chain's `restricted` guards name.
    pub fn permissions(&self) -> impl Iterator<Item = &'a String> {
        self.guarding_definitions().iter().flat_map(|tool| &tool.guard.restricted)
    }

    /// Returns every approval rule that guards the chain, each with its layer.
    pub fn approvals(&self) -> impl Iterator<Item = LayerApproval<'a>> {
        self.guarding_definitions().iter().filter_map(|&tool| {
            let rule = tool.guard.approval.as_ref()?;
            Some(LayerApproval { layer: self.layer_guarded_by(tool), rule })
        })
    }

    /// Returns the index of the layer that the guard of `declared_by` applies to.
    fn layer_guarded_by(&self, declared_by: &'a Tool) -> usize {
        let rank = |tool: &'a Tool| (&tool.scope, tool.is_override);
        let exact_index = self.definitions.iter().position(|tool| std::ptr::eq(*tool, declared_by));
        // A live definition is not in a pinned chain. It guards the strongest layer that does not outrank it.
        let index = exact_index.or_else(|| self.definitions.iter().rposition(|tool| rank(tool) <= rank(declared_by)));
        // The guard of a hidden definition applies to the tool that hides it.
        index.unwrap_or(0).max(self.root)
    }
}

/// The tool or one of the overrides in a chain. It inherits the fields that it omits from what it wraps.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    chain: &'a Chain<'a>,
    pub index: usize,
}

impl<'a> Layer<'a> {
    pub fn tool(self) -> &'a Tool {
        self.chain.definitions[self.index]
    }

    /// Returns the layer that this override wraps.
    pub fn base(self) -> Option<Self> {
        (self.index > self.chain.root).then(|| self.chain.layer(self.index - 1))
    }

    /// Returns this layer and all that it wraps, outermost first.
    pub fn self_and_bases(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |layer| layer.base())
    }

    /// Returns a field from the nearest layer that sets it, starting with this one.
    pub fn inherited<T>(self, field: impl Fn(&'a Tool) -> Option<T>) -> Option<T> {
        self.self_and_bases().find_map(|layer| field(layer.tool()))
    }

    pub fn description(self) -> &'a str {
        self.inherited(|tool| tool.description.as_deref()).unwrap_or_default()
    }

    pub fn params(self) -> &'a Arc<Schema> {
        static NO_PARAMS: LazyLock<Arc<Schema>> = LazyLock::new(Schema::empty);
        self.inherited(|tool| tool.params.as_ref()).unwrap_or(&NO_PARAMS)
    }

    /// Returns the nearest layer that has a `run`, and that `run`.
    pub fn nearest_handler(self) -> Option<(Self, &'a Arc<dyn Handler>)> {
        self.self_and_bases().find_map(|layer| Some((layer, layer.tool().handler.as_ref()?)))
    }

    /// Whether it, or something that it wraps or hides, is restricted.
    pub fn is_restricted(self) -> bool {
        self.chain.definitions[..=self.index].iter().any(|tool| !tool.guard.restricted.is_empty())
    }
}
