//! Graceful shutdown, in two stages.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub struct Shutdown {
    /// The first stage: no new work begins.
    pub draining: CancellationToken,
    /// The second stage: work in progress is cancelled.
    pub stopping: CancellationToken,
    /// The calls and runs in progress, which each stage waits for.
    pub work: TaskTracker,
    /// Those of `work` that are child runs.
    pub child_runs: TaskTracker,
    /// Those of `work` that are runs which a server has resumed by itself.
    pub resumed_runs: TaskTracker,
}

impl Shutdown {
    /// Counts what `limits.calls` bounds. A child run is part of its parent's step, like any nested call.
    pub fn in_flight(&self) -> usize {
        self.work.len().saturating_sub(self.child_runs.len())
    }
}
