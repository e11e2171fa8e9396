//! Running one step, with its retries.
//!
//! An attempt is written to the journal as `Running` before it begins. How it ends decides the next status:
//!
//! | The attempt | Status | What follows |
//! |---|---|---|
//! | returns a value | `Done` | The script gets the value. |
//! | is held | `Waiting` | The run waits. The attempt does not count, and is made again later. |
//! | of a `once` step may have taken effect | `Unknown` | The run fails without undo, and a person decides. |
//! | is interrupted by a crash or a shutdown | stays `Running` | A replay runs the step again, unless it is `once` or past `limits.recoveries`. |
//! | fails during an outage of the database | `Waiting` | The attempt is made again after it, up to `limits.recoveries` times. |
//! | fails or times out, with retries left | `Waiting` | The next attempt follows after a backoff (`backoff.rs`). |
//! | fails in any other case | `Failed` | The script gets the error. |

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::backoff::retry_time;
use super::pinned::PinnedVersion;
use super::replay::{Durability, Replay, UndoableStep, input_hash};
use super::stop_reason::StopReason;
use crate::clock;
use crate::domain::{BranchSpec, Call, Event, RequestContext, StepOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{JournalEntry, StepStatus, Wait};
use crate::telemetry::{self, Span, SpanKind};
use crate::value::{self, Value};

impl Replay {
    /// Returns the step's recorded result, or runs the step if it has none.
    pub(super) async fn run_step(
        &self,
        mut step: JournalEntry,
        spec: BranchSpec,
        options: &StepOptions,
        in_parallel: bool,
    ) -> Result<Value, StopReason> {
        let value = match self.recorded_result(&step) {
            Some(result) => result?,
            None => {
                if step.status == StepStatus::Running {
                    self.recover_interrupted(&mut step, options)?;
                }
                step.input = spec.argument.as_ref().map(|argument| input_hash(argument, &self.mask));
                self.run_with_retries(&mut step, &spec, options, in_parallel).await?
            }
        };
        // This also happens for a replayed step, because an `undo` function cannot be stored in the journal.
        self.register_undo(step, options);
        Ok(value)
    }

    /// Fails if a step that was cut short may not run again. It may be what brings the process down.
    fn recover_interrupted(&self, step: &mut JournalEntry, options: &StepOptions) -> Result<(), StopReason> {
        if options.once {
            return Err(self.mark_outcome_unknown(step, "was interrupted"));
        }
        // A child run counts for its own steps, and a run that is being undone repeats none.
        if step.kind == "flow" || self.run.error.is_some() {
            return Ok(());
        }
        step.interruptions += 1;
        if step.interruptions > self.limits().recoveries {
            let what_happened =
                format!("was interrupted more often than `limits.recoveries` allows ({})", self.limits().recoveries);
            return Err(self.mark_outcome_unknown(step, &what_happened));
        }
        Ok(())
    }

    fn register_undo(&self, step: JournalEntry, options: &StepOptions) {
        if options.pivot {
            // The steps before a pivot are never undone.
            self.undoable_steps.lock().retain(|other| other.step.position >= step.position);
        }
        if let Some(undo) = &options.undo
            && step.undoable
            && step.status == StepStatus::Done
        {
            self.undoable_steps.lock().push(UndoableStep { step, undo: undo.clone(), timeout: options.timeout });
        }
    }

    async fn run_with_retries(
        &self,
        step: &mut JournalEntry,
        spec: &BranchSpec,
        options: &StepOptions,
        in_parallel: bool,
    ) -> Result<Value, StopReason> {
        loop {
            self.wait_for_backoff(step).await?;
            let call = self.begin_attempt(step, options)?;
            let began = Instant::now();
            let result = spec.work.call(call.clone(), spec.argument.clone(), in_parallel).await;
            call.span.set_number("hubrun.step.attempt", step.tries.into());
            call.span.end_with_outcome(result.as_ref().err());
            let error = match result.and_then(|value| self.check_result_size(value)) {
                Ok(value) => {
                    let is_plain = step.kind == "step" && !options.once && !in_parallel;
                    let may_share_commit = is_plain && self.runner.store.is_shared();
                    let durability = if may_share_commit { Durability::WithNextWrite } else { durability_of(options) };
                    return self.finish_entry_with(step, Ok(value), durability, &call.marked_secrets.lock());
                }
                Err(error) => call.context.hub.refund_or_fail_if_held(&call, error),
            };

            let is_retryable = matches!(error.kind(), ErrorKind::Failed | ErrorKind::Timeout | ErrorKind::Unknown);
            // The error's kind does not tell, since a script may have caught the store's error and raised its own.
            let had_outage = self.runner.store.had_outage_since(began);
            let failure = self.failure_or_stop(step, options, &call, error, had_outage)?;
            if had_outage && step.interruptions < self.limits().recoveries {
                step.interruptions += 1;
                step.status = StepStatus::Waiting;
                self.write_entry(step, Durability::Normal)?;
                continue;
            }
            let failed_attempts = step.tries.saturating_sub(step.interruptions);
            if failed_attempts > options.retries || !is_retryable {
                let failure = failure.about(format_args!("{} \"{}\"", step.kind, step.label()));
                return self.finish_entry_with(step, Err(failure), durability_of(options), &call.marked_secrets.lock());
            }

            step.status = StepStatus::Waiting;
            step.error = Some(self.mask.error(failure));
            step.retry_at = Some(retry_time(options, failed_attempts));
            self.write_entry(step, Durability::Normal)?;
            self.emit_step_ended(step, step.error.as_ref());
        }
    }

    /// Writes the step to the journal as `Running`, and returns the call that this attempt runs in.
    fn begin_attempt(&self, step: &mut JournalEntry, options: &StepOptions) -> Result<Arc<Call>, StopReason> {
        self.check_may_start_work()?;
        // The version is opened for each attempt, so that it sees the current grants, guards and secrets.
        let version = self.runner.pinned_scripts.open(&self.run)?;
        if let Some(refusal) = version.refusal {
            return Err(StopReason::Fatal(refusal));
        }
        let mut call = self.new_step_call(version, step, "", &self.body.cancel, options.timeout);
        if self.body.deadline < call.deadline {
            call.deadline = self.body.deadline;
            call.timeout = self.body.timeout;
        }

        step.status = StepStatus::Running;
        step.tries += 1;
        step.once = options.once;
        step.retry_at = None;
        step.undoable = options.undo.is_some();
        step.started = clock::now();
        self.write_entry(step, durability_of(options))?;
        call.context.emit(Event::StepStarted { name: &step.label(), attempt: step.tries });
        Ok(Arc::new(call))
    }

    /// Decides what an attempt's error means. Returns `Ok` with the failure if only the attempt has failed, and `Err`
    /// if the run has to stop.
    fn failure_or_stop(
        &self,
        step: &mut JournalEntry,
        options: &StepOptions,
        call: &Call,
        error: Error,
        had_outage: bool,
    ) -> Result<Error, StopReason> {
        let kind = error.kind();
        if kind == ErrorKind::Held {
            step.status = StepStatus::Waiting;
            step.tries -= 1;
            self.write_entry(step, Durability::Normal)?;
            self.emit_step_ended(step, Some(&error));
            return Err(StopReason::Waiting(Wait::for_held_call(error)));
        }
        if options.once && is_outcome_unknown(call, kind, had_outage) {
            let what_happened = format!("was interrupted ({})", self.mask.text(error.message()));
            let unknown = self.mark_outcome_unknown(step, &what_happened);
            return Err(self.stop_reason.get().cloned().unwrap_or(unknown));
        }
        if call.cancel.is_cancelled() || (kind == ErrorKind::Cancelled && self.runner.shutdown.draining.is_cancelled())
        {
            return Err(self.stop_reason.get().cloned().unwrap_or_else(StopReason::interrupted));
        }
        match kind {
            // If the outcome of a child run's `once` step is unknown, so is the outcome of the parent's step.
            ErrorKind::Unknown if step.kind == "flow" => Err(StopReason::Fatal(error)),
            ErrorKind::Unknown | ErrorKind::Cancelled => Ok(error.with_kind(ErrorKind::Failed)),
            _ => Ok(error),
        }
    }

    /// Returns the call that a step or its undo runs in. Its stable key is the same in every attempt and replay.
    pub(super) fn new_step_call(
        &self,
        version: PinnedVersion,
        step: &JournalEntry,
        key_suffix: &str,
        parent_cancel: &CancellationToken,
        timeout: Duration,
    ) -> Call {
        let context = Arc::new(RequestContext { hub: version.hub, ..RequestContext::clone(&self.body.context) });
        let mut call = Call::new(self.run.call.clone(), context, None, parent_cancel.child_token(), timeout);
        call.depth = self.run.depth;
        call.tool = format!("{}/{}", self.flow.name, step.label());
        call.span = self.start_span(step, if key_suffix.is_empty() { "step" } else { "undo" });
        call.file.clone_from(&self.flow.source.location.file);
        call.uses = version.flow.uses.clone();
        call.restricted = !version.flow.restricted.is_empty();
        // A key goes into headers and file names, so it has a hash of the branch and not its text.
        let branch_hash =
            if step.branch.is_empty() { String::new() } else { format!(":{:.12}", value::digest([&step.branch])) };
        call.stable_key = format!("{}:{}{branch_hash}{key_suffix}", self.run.id, step.position).into();
        call
    }

    /// A branch's name is left out, and so is a name that the script computed, since either may contain an argument.
    fn start_span(&self, step: &JournalEntry, verb: &str) -> Span {
        if !telemetry::is_tracing() {
            return Span::default();
        }
        let name = if self.flow.body.has_string_literal(&step.name) { &step.name } else { "(computed)" };
        let span = self.body.context.span.child(SpanKind::Internal, format_args!("{verb} {name}"));
        span.set("gen_ai.workflow.name", &self.flow.name);
        span.set("hubrun.run.id", &self.run.id);
        span.set_number("hubrun.step.position", step.position.into());
        span
    }

    fn check_result_size(&self, value: Value) -> Result<Value> {
        self.limits().check_result(&value)?;
        Ok(value)
    }

    /// Records that a `once` step may or may not have taken effect, and returns the reason to stop the run.
    fn mark_outcome_unknown(&self, step: &mut JournalEntry, what_happened: &str) -> StopReason {
        let id = &self.run.id;
        let message = format!("step \"{}\" {what_happened}, and its outcome is unknown", step.label());
        let error = Error::new(ErrorKind::Unknown, message).hint(format!(
            "see whether it took effect, then run `hubrun runs resume {id} --skip` if it did, \
             or `hubrun runs resume {id} --retry` if not"
        ));
        step.status = StepStatus::Unknown;
        step.error = Some(error.clone());
        match self.write_entry(step, Durability::Normal) {
            Ok(()) => StopReason::Fatal(error),
            Err(write_failure) => write_failure,
        }
    }
}

/// A `once` step must not run twice even after a power cut, so its start and its end are synced to disk.
fn durability_of(options: &StepOptions) -> Durability {
    if options.once { Durability::Synced } else { Durability::Normal }
}

/// Whether an attempt that ended with an error of this kind may have taken effect all the same.
fn is_outcome_unknown(call: &Call, kind: ErrorKind, had_outage: bool) -> bool {
    let was_stopped = call.check().is_err_and(|reason| reason.kind() != ErrorKind::Held);
    was_stopped || kind == ErrorKind::Unknown || ((kind == ErrorKind::Timeout || had_outage) && call.has_changed())
}
