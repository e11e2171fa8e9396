//! Why a use of `job` returned no value, and what that means for the run.

use crate::error::{Error, ErrorKind};
use crate::store::Wait;

/// The variants are in order of severity, lowest first.
#[derive(Clone)]
pub(super) enum StopReason {
    /// The run has to wait. Its lease is released, and it is replayed when the wait is over.
    Waiting(Wait),
    /// A step or the body failed. This is the only reason that a script can catch. If it does not, the run fails.
    Raised(Error),
    /// The hub is stopping. The lease is released, so that any process can resume the run.
    Interrupted(Error),
    /// The journal or the pinned scripts cannot be used, or the lease is lost. The run is tried again later.
    Stalled(Error),
    /// The run must end, whatever the script does. For example, it was cancelled or its replay differs.
    Fatal(Error),
}

/// An error that is passed up with `?` comes from the hub and not from the flow, so it does not fail the run.
impl From<Error> for StopReason {
    fn from(error: Error) -> Self {
        Self::Stalled(error)
    }
}

impl StopReason {
    pub fn interrupted() -> Self {
        Self::Interrupted(Error::new(ErrorKind::Cancelled, "the hub is stopping"))
    }

    /// When parallel steps stop for different reasons, the most severe one counts.
    pub fn severity(&self) -> u8 {
        match self {
            Self::Waiting(_) => 0,
            Self::Raised(_) => 1,
            Self::Interrupted(_) => 2,
            Self::Stalled(_) => 3,
            Self::Fatal(_) => 4,
        }
    }

    pub fn error(&self) -> &Error {
        match self {
            Self::Waiting(wait) => &wait.explanation,
            Self::Raised(error) | Self::Interrupted(error) | Self::Stalled(error) | Self::Fatal(error) => error,
        }
    }
}
