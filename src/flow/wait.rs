//! `job.wait`: a journal entry that waits for a signal. The sender writes its result, and wakes the run.

use std::time::Duration;

use super::replay::{Durability, Replay, input_hash};
use super::stop_reason::StopReason;
use crate::clock::{self, Millis};
use crate::domain::Event;
use crate::error::{Error, ErrorKind};
use crate::store::{JournalEntry, SignalWait, Wait, WaitReason, check_signal_key};
use crate::value::{HumanDuration, Value};

impl Replay {
    pub(super) fn run_wait(&self, name: &str, key: &str, within: Option<Duration>) -> Result<Value, StopReason> {
        let mut step = self.next_entry("wait", name)?;
        if let Some(result) = self.recorded_result(&step) {
            return result;
        }
        self.check_may_start_work()?;
        if let Err(error) = check_signal_key(key, &self.mask) {
            return self.finish_entry(&mut step, Err(error), Durability::Normal);
        }
        if self.run.dry_run {
            self.body.context.emit(Event::ChangeSkipped { change: &format!("wait for the signal \"{key}\"") });
            return self.finish_entry(&mut step, Ok(Value::Null), Durability::Normal);
        }
        // It timed out, and the run was resumed.
        if step.tries > 0 {
            (step.started, step.tries, step.duration_ms) = (clock::now(), 0, None);
        }
        step.input = Some(input_hash(&key.into(), &self.mask));
        let deadline = within.map(|within| step.started + within.as_millis() as Millis);
        let message = format!(
            "wait \"{}\": no signal \"{key}\" came within {}",
            step.name,
            HumanDuration(within.unwrap_or_default())
        );
        let wait = SignalWait { key, deadline, timeout_error: Error::new(ErrorKind::Timeout, message) };

        let step = self.runner.store.wait_for_signal(&self.lease, &step, &wait)?;
        let Some(result) = self.recorded_result(&step) else {
            *self.wake_at.lock() = deadline;
            return Err(StopReason::Waiting(self.signal_wait(&step, &wait)));
        };
        self.emit_step_ended(&step, step.error.as_ref());
        result
    }

    fn signal_wait(&self, step: &JournalEntry, SignalWait { key, deadline, .. }: &SignalWait) -> Wait {
        let until = deadline.map_or(", with no deadline".into(), |time| format!(" until {}", clock::format(time)));
        let message = format!("run {} waits in \"{}\" for the signal \"{key}\"{until}", self.run.id, step.name);
        Wait::new(
            WaitReason::Signal,
            Error::new(ErrorKind::Held, message).hint("`hubrun signal KEY` sends one by hand"),
        )
    }
}
