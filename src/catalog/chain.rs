//! The definitions of one name that a caller has in scope: a tool, the overrides on top, and what it hides.

use std::sync::{Arc, LazyLock};

use crate::domain::{ApprovalRule, Audience, Handler, Origin, Scope, Tool};
use crate::error::Error;
use crate::schema::Schema;

pub struct Chain<'a> {
    /// Weakest first. Those before `root` are hidden, and those after it are overrides.
    definitions: Vec<&'a Tool>,
    root: usize,
    /// The definitions whose guards apply instead, for a run's pinned scripts.
    todays: Option<Vec<&'a Tool>>,
}

/// An approval rule, and the layer whose arguments it is asked about.
pub struct LayerApproval<'a> {
    pub layer: usize,
    pub rule: &'a ApprovalRule,
}

impl<'a> Chain<'a> {
    /// Overrides with nothing to wrap make no tool.
    pub(super) fn new(definitions: Vec<&'a Tool>, todays: Option<Vec<&'a Tool>>) -> Option<Self> {
        let root = definitions.iter().rposition(|tool| !tool.is_override)?;
        Some(Self { definitions, root, todays })
    }

    pub fn top(&self) -> Layer<'_> {
        self.layer(self.definitions.len() - 1)
    }

    pub fn layer(&self, index: usize) -> Layer<'_> {
        Layer { chain: self, index }
    }

    /// The tool and its overrides, innermost first.
    pub fn active_definitions(&self) -> &[&'a Tool] {
        &self.definitions[self.root..]
    }

    pub fn origin(&self) -> &'a Origin {
        &self.definitions[self.root].origin
    }

    pub fn audience(&self) -> Audience {
        self.definitions[self.root].audience
    }

    /// A built-in tool that is replaced does not count.
    pub fn widest_scope(&self) -> &'a Scope {
        let counts = |(index, tool): &(usize, &&Tool)| *index >= self.root || tool.scope != Scope::BuiltIn;
        self.definitions.iter().enumerate().find(counts).map_or(&Scope::BuiltIn, |(_, tool)| &tool.scope)
    }

    pub fn disabled(&self) -> Option<&'a Error> {
        self.active_definitions().iter().find_map(|tool| tool.disabled.as_ref())
    }

    /// Guards add up over hidden definitions too, so that a narrower one cannot shed them.
    fn guarding(&self) -> &[&'a Tool] {
        self.todays.as_ref().unwrap_or(&self.definitions)
    }

    pub fn permissions(&self) -> impl Iterator<Item = &'a String> {
        self.guarding().iter().flat_map(|tool| &tool.guard.restricted)
    }

    pub fn approvals(&self) -> impl Iterator<Item = LayerApproval<'a>> {
        self.guarding().iter().filter_map(|&declared_by| {
            let rule = declared_by.guard.approval.as_ref()?;
            let rank = |tool: &'a Tool| (&tool.scope, tool.is_override);
            let itself = self.definitions.iter().position(|tool| std::ptr::eq(*tool, declared_by));
            let its_like = || self.definitions.iter().rposition(|tool| rank(tool) <= rank(declared_by));
            Some(LayerApproval { layer: itself.or_else(its_like).unwrap_or(0).max(self.root), rule })
        })
    }
}

/// One running definition, with what it inherits.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    chain: &'a Chain<'a>,
    pub index: usize,
}

impl<'a> Layer<'a> {
    pub fn tool(self) -> &'a Tool {
        self.chain.definitions[self.index]
    }

    /// What this override wraps.
    pub fn base(self) -> Option<Self> {
        (self.index > self.chain.root).then(|| self.chain.layer(self.index - 1))
    }

    /// This layer and all that it wraps, outermost first.
    pub fn self_and_bases(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |layer| layer.base())
    }

    pub fn inherited<T>(self, field: impl Fn(&'a Tool) -> Option<T>) -> Option<T> {
        self.self_and_bases().find_map(|layer| field(layer.tool()))
    }

    pub fn description(self) -> &'a str {
        self.inherited(|tool| tool.description.as_deref()).unwrap_or_default()
    }

    pub fn params(self) -> &'a Arc<Schema> {
        static NOTHING: LazyLock<Arc<Schema>> = LazyLock::new(Schema::empty);
        self.inherited(|tool| tool.params.as_ref()).unwrap_or(&NOTHING)
    }

    /// The nearest layer that has a `run`, and that `run`.
    pub fn nearest_handler(self) -> Option<(Self, &'a Arc<dyn Handler>)> {
        self.self_and_bases().find_map(|layer| Some((layer, layer.tool().handler.as_ref()?)))
    }

    /// Whether it, or something that it wraps or hides, is restricted.
    pub fn is_restricted(self) -> bool {
        self.chain.definitions[..=self.index].iter().any(|tool| !tool.guard.restricted.is_empty())
    }
}
