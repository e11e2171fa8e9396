//! The wait between a step's attempts. Its end is a time in the journal, so a restart does not shorten it.

use std::time::{Duration, Instant};

use super::replay::Replay;
use super::runner::MAX_SHORT_SLEEP;
use super::stop_reason::StopReason;
use crate::backoff::Backoff;
use crate::clock::{self, Millis};
use crate::domain::StepOptions;
use crate::error::{Error, ErrorKind};
use crate::store::{JournalEntry, Wait, WaitReason};

const MAX_BACKOFF: Duration = Duration::from_secs(3600);
/// Any delay has reached the maximum after this many doublings.
const MAX_DOUBLINGS: u32 = 64;

/// Returns when to make the next attempt.
pub(super) fn retry_time(options: &StepOptions, failed_attempts: u32) -> Millis {
    let mut backoff = Backoff::new(options.backoff, MAX_BACKOFF);
    let delays = (0..failed_attempts.clamp(1, MAX_DOUBLINGS)).map(|_| backoff.next_delay());
    clock::from_now(delays.last().unwrap_or_default())
}

impl Replay {
    /// A short backoff is waited out here, but not past the run's deadline, its cancellation or the start of a
    /// shutdown. For a long one the run stops, and is replayed when the time has come.
    pub(super) async fn wait_for_backoff(&self, step: &JournalEntry) -> Result<(), StopReason> {
        let Some(retry_at) = step.retry_at else { return Ok(()) };
        self.check_may_start_work()?;
        let remaining = clock::time_until(retry_at);
        // Under `hubrun test`, waiting takes no time.
        if remaining > MAX_SHORT_SLEEP && !clock::is_frozen() {
            let mut wake_at = self.wake_at.lock();
            *wake_at = Some(wake_at.map_or(retry_at, |earlier| earlier.min(retry_at)));
            return Err(StopReason::Waiting(self.backoff_wait(step, retry_at)));
        }
        let until_deadline = self.body.deadline.saturating_duration_since(Instant::now());
        let sleep = self.body.cancel.run_until_cancelled(clock::sleep(remaining.min(until_deadline)));
        self.runner.shutdown.draining.run_until_cancelled(sleep).await;
        Ok(())
    }

    fn backoff_wait(&self, step: &JournalEntry, retry_at: Millis) -> Wait {
        let id = &self.run.id;
        let failure = step.error.as_ref().map_or("", Error::message);
        let message = format!("run {id} retries \"{}\" at {}, after: {failure}", step.label(), clock::format(retry_at));
        let hint = format!("a running `hubrun serve` resumes it then; `hubrun runs resume {id}` retries it now");
        Wait::new(WaitReason::Backoff, Error::new(ErrorKind::Held, message).hint(hint))
    }
}
