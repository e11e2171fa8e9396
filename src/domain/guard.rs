//! Guards: the permissions and the approval that a call to a tool needs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Call;
use crate::error::Result;
use crate::value::Value;

#[derive(Clone, Default)]
pub struct Guard {
    /// The caller must have all of these permissions.
    pub restricted: Vec<String>,
    pub approval: Option<ApprovalRule>,
}

#[derive(Clone)]
pub struct ApprovalRule {
    /// The permission that an approver must have. If it is `None`, the caller confirms in person.
    pub by: Option<String>,
    /// How long the approval may wait for a decision, and then again for the call that spends it.
    pub within: Duration,
    /// If set, a call needs approval only when this condition is true.
    pub when: Option<Arc<dyn Condition>>,
}

impl ApprovalRule {
    pub const DEFAULT_WITHIN: Duration = Duration::from_secs(86_400);
}

/// An approval's `when`.
#[async_trait]
pub trait Condition: Send + Sync {
    async fn evaluate(&self, call: Arc<Call>, args: Value) -> Result<bool>;
}
