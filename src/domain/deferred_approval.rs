//! The approvals of a tool that an override wraps.
//!
//! An override may change the arguments before it calls `base`, and the approver must see the final ones. So the gate
//! does not ask when the override starts. It defers the approval until the first of these:
//!
//! - The override calls `base`. The approval is asked for with the arguments that `base` gets.
//! - The override changes something, or returns. The approval is asked for with the override's own arguments. If it
//!   later calls `base` with the same arguments, nobody is asked twice.
//!
//! ```text
//! None --defer--> Due --base--> None
//!                  `--change or return--> Spent
//! ```

use crate::value::Value;

#[derive(Default)]
pub enum DeferredApproval {
    /// The call does not override a tool that needs approval, or its `base` call got the approval.
    #[default]
    None,
    /// The override is running with these arguments, and nobody has been asked yet.
    Due(Value),
    /// These approvals were spent before `base` was called. Each still covers one `base` call.
    Spent { fingerprints: Vec<String> },
}

impl DeferredApproval {
    pub fn is_due(&self) -> bool {
        matches!(self, Self::Due(_))
    }

    pub fn due_arguments(&self) -> Option<&Value> {
        match self {
            Self::Due(arguments) => Some(arguments),
            Self::None | Self::Spent { .. } => None,
        }
    }

    /// The override has called `base`, which got the approvals itself.
    pub fn pass_to_base(&mut self) {
        if self.is_due() {
            *self = Self::None;
        }
    }

    /// Whether an approval with this fingerprint was already spent. It returns true only once for each fingerprint.
    pub fn take_spent(&mut self, fingerprint: &str) -> bool {
        let Self::Spent { fingerprints } = self else { return false };
        let count_before = fingerprints.len();
        fingerprints.retain(|spent| spent != fingerprint);
        fingerprints.len() < count_before
    }
}
