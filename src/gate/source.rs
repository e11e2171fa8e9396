//! Where a call comes from.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::domain::{AgentOptions, Call, DefinitionKind, RequestContext};

pub enum CallSource<'a> {
    /// An outermost call, which no other call made.
    Outside {
        context: Arc<RequestContext>,
        /// Cancels this call. Nothing else may use the token.
        cancel: &'a CancellationToken,
        /// The idempotency key, which becomes the call's stable key.
        key: Option<String>,
        /// How many other outermost calls and runs are in progress.
        in_flight: usize,
        kind: DefinitionKind,
        agent_options: AgentOptions,
    },
    /// A script or a model calls a tool.
    Nested(&'a Arc<Call>),
    /// A script asks an agent with `ctx.ask`.
    AskAgent(&'a Arc<Call>, AgentOptions),
    /// A script uses a database with `ctx.sql`.
    Database(&'a Arc<Call>),
    /// An override calls its `base`.
    Base(&'a Arc<Call>),
}

impl<'a> CallSource<'a> {
    pub(super) fn parent(&self) -> Option<&Arc<Call>> {
        match self {
            Self::Outside { .. } => None,
            Self::Nested(parent) | Self::AskAgent(parent, _) | Self::Database(parent) | Self::Base(parent) => {
                Some(parent)
            }
        }
    }

    pub(super) fn context(&self) -> &Arc<RequestContext> {
        match self {
            Self::Outside { context, .. } => context,
            Self::Nested(parent) | Self::AskAgent(parent, _) | Self::Database(parent) | Self::Base(parent) => {
                &parent.context
            }
        }
    }

    /// Returns the call of the override, if this is its `base` call.
    pub(super) fn calling_override(&self) -> Option<&'a Arc<Call>> {
        match self {
            Self::Base(parent) => Some(parent),
            Self::Outside { .. } | Self::Nested(_) | Self::AskAgent(..) | Self::Database(_) => None,
        }
    }

    /// Returns the kind of definition that is asked for.
    pub(super) fn kind(&self) -> DefinitionKind {
        match self {
            Self::Outside { kind, .. } => *kind,
            Self::Database(_) => DefinitionKind::Database,
            Self::Nested(_) | Self::AskAgent(..) | Self::Base(_) => DefinitionKind::Tool,
        }
    }

    pub(super) fn agent_options(&self) -> AgentOptions {
        match self {
            Self::Outside { agent_options, .. } | Self::AskAgent(_, agent_options) => agent_options.clone(),
            Self::Nested(_) | Self::Database(_) | Self::Base(_) => AgentOptions::default(),
        }
    }
}
