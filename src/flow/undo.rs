//! Undoing the finished steps of a run that has failed or was cancelled.
//!
//! An `undo` is a function in the script, so it cannot be stored. Each replay collects them again as it passes the
//! finished steps. The run's error is stored before the first undo, and each undone step is recorded. So if undoing is
//! interrupted or held, the next replay starts no new work, and undoes only the steps that remain.

use std::sync::Arc;
use std::time::Instant;

use super::replay::{Durability, Replay, UndoableStep};
use super::stop_reason::StopReason;
use crate::domain::Event;
use crate::error::{Error, ErrorKind};
use crate::store::{JournalEntry, StepStatus, Wait};

impl Replay {
    /// Undoes the finished steps, last first. Returns a message for each undo that failed. Those are not retried, and
    /// do not stop the others.
    pub(super) async fn undo_steps(&self) -> Result<Vec<String>, StopReason> {
        *self.outside_steps_since.lock() = None;
        let mut undoable_steps = std::mem::take(&mut *self.undoable_steps.lock());
        // Parallel steps share a position, and are ordered by when they ended.
        undoable_steps.sort_by_key(|UndoableStep { step, .. }| {
            let ended = step.started + step.duration_ms.unwrap_or(0);
            (step.position, ended)
        });
        let mut failures = Vec::new();
        for undoable in undoable_steps.into_iter().rev() {
            if let Some(failure) = self.undo_step(undoable).await? {
                failures.push(failure);
            }
        }
        Ok(failures)
    }

    /// Calls the step's `undo` with the step's value, and records how that went. Returns a message if it failed.
    async fn undo_step(&self, undoable: UndoableStep) -> Result<Option<String>, StopReason> {
        let UndoableStep { mut step, undo, timeout } = undoable;
        let label = format!("undo {}", step.label());
        // An undo runs even if the run was cancelled, or its caller may no longer run the flow. So it ignores
        // `version.refusal`, and only a shutdown cancels it.
        let version = self.runner.pinned_scripts.open(&self.run)?;
        let call = Arc::new(self.new_step_call(version, &step, ":undo", &self.runner.shutdown.stopping, timeout));
        call.context.emit(Event::StepStarted { name: &label, attempt: 1 });

        let started = Instant::now();
        let step_value = self.runner.store.decrypt_value(&step.value, &self.mask)?;
        let result = if step.interruptions > self.limits().recoveries {
            Err(Error::new(ErrorKind::Unknown, "it was interrupted more often than `limits.recoveries` allows"))
        } else {
            // The count is written first, since an undo that brings the process down cannot record that.
            self.write_entry(
                &JournalEntry { interruptions: step.interruptions + 1, ..step.clone() },
                Durability::Normal,
            )?;
            let in_parallel = false;
            undo.call(call.clone(), Some(step_value), in_parallel).await
        };
        call.span.end_with_outcome(result.as_ref().err());
        step.error = match result.map_err(|error| call.context.hub.refund_or_fail_if_held(&call, error)) {
            Ok(_) => None,
            Err(_) if call.cancel.is_cancelled() => return Err(StopReason::interrupted()),
            Err(held) if held.kind() == ErrorKind::Held => {
                self.write_entry(&step, Durability::Normal)?;
                return Err(StopReason::Waiting(Wait::for_held_call(held)));
            }
            Err(error) => Some(self.mask.error(error)),
        };

        step.status = if step.error.is_none() { StepStatus::Undone } else { StepStatus::UndoFailed };
        self.write_entry(&step, Durability::Normal)?;
        call.context.emit(Event::StepEnded { name: &label, duration: started.elapsed(), error: step.error.as_ref() });
        Ok(step.error.as_ref().map(|error| format!("\"{}\" could not be undone: {}", step.label(), error.message())))
    }
}
