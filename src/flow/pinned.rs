//! How a run reaches the hub. A run is pinned to the scripts that it started with, so an edit cannot break its replay.

use std::sync::Arc;

use crate::domain::{Caller, Dispatcher, Flow};
use crate::error::{Error, Result};
use crate::secrets::Mask;
use crate::store::Run;

pub trait PinnedScripts: Send + Sync {
    /// Returns the live hub, with the scripts that the run started with.
    fn open(&self, run: &Run) -> Result<PinnedVersion>;
    /// Returns a mask for the hub's secrets and the caller's.
    fn mask(&self, caller: &Caller) -> Mask;
}

/// The hub and the flow as one run sees them.
pub struct PinnedVersion {
    pub hub: Arc<dyn Dispatcher>,
    pub flow: Arc<Flow>,
    /// Set if the run's caller may no longer run the flow.
    pub refusal: Option<Error>,
}
