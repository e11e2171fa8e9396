//! A server's queue of due runs: those that were interrupted, and those whose wait is over.
//!
//! The queue is the store itself, so a waiting run costs a process nothing. Runs are taken from it only while there is
//! room, and at least half of `limits.calls` is left for callers.

use std::time::Duration;

use super::runner::{FlowRunner, POLL_INTERVAL};
use crate::error::{RepeatingErrorLog, Result};
use crate::process::{blocking, workers};
use crate::store::RunStatus;

/// The most runs that are ahead of a caller's script in the workers' queue.
const BATCH_SIZE: usize = 16;
/// How soon to look again while due runs wait for room.
const FULL_RETRY_DELAY: Duration = Duration::from_millis(10);

impl FlowRunner {
    /// Resumes due runs until the hub begins to close. `max_calls` returns the current `limits.calls`.
    pub async fn serve_queue(&self, max_calls: impl Fn() -> usize) {
        let mut error_log = RepeatingErrorLog::default();
        while !self.shutdown.draining.is_cancelled() {
            let room = self.room(max_calls()).min(BATCH_SIZE);
            let result = if room == 0 { Ok(0) } else { blocking(|| self.resume_due_runs(room)) };
            error_log.record(&result);
            let pause = async {
                match result {
                    _ if room == 0 => tokio::time::sleep(FULL_RETRY_DELAY).await,
                    // More may be due. They are taken once the workers have begun these.
                    Ok(resumed) if resumed == room => _ = workers::run(|| Ok(())).await,
                    // This process says when it makes a run due. Other processes and the clock do not.
                    _ => _ = tokio::time::timeout(POLL_INTERVAL, self.store.run_woken()).await,
                }
            };
            self.shutdown.draining.run_until_cancelled(pause).await;
        }
    }

    fn room(&self, max_calls: usize) -> usize {
        let own_share = (max_calls / 2).max(1).saturating_sub(self.shutdown.resumed_runs.len());
        own_share.min(max_calls.saturating_sub(self.shutdown.in_flight()))
    }

    /// Returns how many runs it resumed.
    fn resume_due_runs(&self, limit: usize) -> Result<usize> {
        let claimed = self.store.claim_due_runs(limit)?;
        let count = claimed.len();
        for (run, lease) in claimed {
            let runner = self.clone();
            let (run_id, trace_id) = (run.id.clone(), run.span().trace_id());
            self.shutdown.work.spawn(self.shutdown.resumed_runs.track_future(async move {
                match runner.drive(run, lease, None).await {
                    Ok(run) if run.status == RunStatus::Failed => {}
                    Ok(run) => tracing::info!(
                        run_id,
                        trace_id,
                        "run {run_id} of flow \"{}\" is {}",
                        run.flow,
                        run.status.as_str()
                    ),
                    Err(error) => tracing::error!(run_id, trace_id, "run {run_id} cannot continue: {error}"),
                }
            }));
        }
        Ok(count)
    }
}
