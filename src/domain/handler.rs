//! The trait through which the gate runs a tool.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Call, Impact, Output};
use crate::error::Result;
use crate::value::Value;

/// Runs a tool of any origin. Only the gate calls one.
#[async_trait]
pub trait Handler: Send + Sync {
    fn effect(&self, call: &Call) -> HandlerEffect;
    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output>;

    /// Whether a server validates the arguments and fills in their defaults, so that the gate need not.
    fn validates_arguments(&self) -> bool {
        false
    }
}

/// What a handler does when it runs. The gate performs it as an [`Effect`](super::Effect).
pub enum HandlerEffect {
    /// It acts only through host functions and nested calls, which declare their own effects.
    Indirect,
    /// It stays within the hub, so a test may run it.
    Local(Impact),
    /// It reaches outside the hub, so a test must fake it.
    External(Impact),
}

impl HandlerEffect {
    /// For a tool whose work is done by code that the hub cannot inspect.
    pub fn external_call(call: &Call, is_read_only: bool) -> Self {
        Self::External(Impact::change_unless(is_read_only, || format!("call \"{}\"", call.tool)))
    }
}
