//! `job.sleep`: a journal entry that waits for a time. The run normally stops, and is replayed when the time has come.

use std::time::{Duration, Instant};

use super::replay::{Durability, Replay};
use super::runner::MAX_SHORT_SLEEP;
use super::stop_reason::StopReason;
use crate::clock::{self, Millis};
use crate::domain::Event;
use crate::error::{Error, ErrorKind};
use crate::store::{JournalEntry, Wait, WaitReason};
use crate::value::{HumanDuration, Value};

/// A journal with fewer positions than this is quick to replay, so its run never sleeps in memory.
const MIN_POSITION_FOR_IN_MEMORY_SLEEP: u32 = 32;
/// How long a run may sleep in memory for each position that a replay would have to repeat.
const IN_MEMORY_SLEEP_PER_POSITION: Duration = Duration::from_millis(10);

impl Replay {
    pub(super) async fn run_sleep(&self, name: &str, duration: Duration) -> Result<Value, StopReason> {
        let mut step = self.next_entry("sleep", name)?;
        if let Some(result) = self.recorded_result(&step) {
            return result;
        }
        self.check_may_start_work()?;
        // `started` is in the journal, so every replay computes the same time.
        let wake_at = step.started + duration.as_millis() as Millis;
        if self.run.dry_run {
            self.body.context.emit(Event::ChangeSkipped { change: &format!("sleep for {}", HumanDuration(duration)) });
        } else if wake_at > clock::now() {
            self.write_entry(&step, Durability::Normal)?;
            self.sleep_in_memory_if_short(step.position, clock::time_until(wake_at)).await;
        }
        if !self.run.dry_run && wake_at > clock::now() {
            *self.wake_at.lock() = Some(wake_at);
            return Err(StopReason::Waiting(self.sleep_wait(&step, wake_at)));
        }
        step.tries = 1;
        self.finish_entry(&mut step, Ok(Value::Null), Durability::Normal)
    }

    /// Waking a run replays it, which takes longer with each step. A flow that polls would take quadratic time, so a
    /// sleep that is short for the length of the journal happens here, without stopping the run.
    async fn sleep_in_memory_if_short(&self, position: u32, remaining: Duration) {
        let is_short = position >= MIN_POSITION_FOR_IN_MEMORY_SLEEP
            && remaining <= MAX_SHORT_SLEEP.min(IN_MEMORY_SLEEP_PER_POSITION * position);
        // The body's deadline is paused only between replays, so these sleeps may use up at most 1% of the timeout.
        let fits_timeout =
            self.flow.timeout.is_none_or(|timeout| *self.lease.slept.lock() + remaining <= timeout / 100);
        if is_short && fits_timeout && !remaining.is_zero() {
            let started = Instant::now();
            let sleep = self.runner.shutdown.draining.run_until_cancelled(clock::sleep(remaining));
            self.body.cancel.run_until_cancelled(sleep).await;
            *self.lease.slept.lock() += started.elapsed();
        }
    }

    fn sleep_wait(&self, step: &JournalEntry, wake_at: Millis) -> Wait {
        let id = &self.run.id;
        let message = format!("run {id} sleeps in \"{}\" until {}", step.name, clock::format(wake_at));
        let hint = format!("a running `hubrun serve` resumes it then; without one, run `hubrun runs resume {id}`");
        Wait::new(WaitReason::Sleep, Error::new(ErrorKind::Held, message).hint(hint))
    }
}
