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
}
