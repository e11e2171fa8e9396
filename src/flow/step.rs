//! One step: its tries, its entry in the journal, and its undoing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::job::{Break, Journal};
use crate::backoff::Backoff;
use crate::clock;
use crate::domain::{BranchSpec, Call, Event, RequestContext, StepOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{Step, StepStatus, Wait};
use crate::value::{self, Value};

const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

impl Journal {
    /// What the journal says of a step that has ended.
    pub(super) fn replayed(&self, step: &Step) -> Option<Result<Value, Break>> {
        let error = || step.error.clone().unwrap_or_else(|| Error::failed("the step failed"));
        match step.status {
            StepStatus::Running | StepStatus::Waiting => None,
            StepStatus::Failed => Some(Err(Break::Raised(error()))),
            StepStatus::Unknown => Some(Err(Break::Fatal(error()))),
            StepStatus::Done | StepStatus::Undone | StepStatus::UndoFailed => {
                Some(self.runner.store.open_value(&step.value, &self.mask).map_err(Break::from))
            }
        }
    }

    /// Comes before anything that the journal has no answer for.
    pub(super) fn may_go_on(&self) -> Result<(), Break> {
        match (self.stop.get(), &self.run.error) {
            (Some(stop), _) => Err(stop.clone()),
            (None, Some(ending)) => Err(Break::Fatal(ending.clone())),
            (None, None) if self.runner.shutdown.draining.is_cancelled() => Err(Break::interrupted()),
            (None, None) => self.body.check().map_err(Break::Fatal),
        }
    }

    pub(super) fn write(&self, step: &Step, synced: bool) -> Result<(), Break> {
        match self.runner.store.write_step(&self.lease, step, synced)? {
            Some(ending) if step.status == StepStatus::Running => Err(Break::Fatal(ending)),
            _ => Ok(()),
        }
    }

    /// Writes down how a step ended, and gives what every replay will give.
    pub(super) fn conclude(&self, step: &mut Step, result: Result<Value>, synced: bool) -> Result<Value, Break> {
        let result = result.map_err(|error| self.mask.error(error));
        step.duration_ms = Some(clock::now() - step.started);
        step.error = result.as_ref().err().cloned();
        step.status = if result.is_ok() { StepStatus::Done } else { StepStatus::Failed };
        if let Ok(value) = &result {
            step.value = self.runner.store.seal_value(value, &self.mask)?;
        }
        self.write(step, synced)?;
        self.tell_ended(&step.label(), step, step.error.as_ref());
        result.map_err(Break::Raised)
    }

    pub(super) async fn perform(
        &self,
        mut step: Step,
        wanted: BranchSpec,
        options: &StepOptions,
        among_others: bool,
    ) -> Result<Value, Break> {
        let value = match self.replayed(&step) {
            Some(result) => result?,
            None if options.once && step.status == StepStatus::Running => {
                return Err(self.in_doubt(&mut step, "was cut short"));
            }
            None => self.try_until_settled(&mut step, &wanted, options, among_others).await?,
        };
        if options.pivot {
            self.undos.lock().retain(|(other, ..)| other.position >= step.position);
        }
        if let Some(undo) = options.undo.clone().filter(|_| step.undoable && step.status == StepStatus::Done) {
            self.undos.lock().push((step, undo, options.timeout));
        }
        Ok(value)
    }

    async fn try_until_settled(
        &self,
        step: &mut Step,
        wanted: &BranchSpec,
        options: &StepOptions,
        among_others: bool,
    ) -> Result<Value, Break> {
        let label = step.label();
        let mut backoff = Backoff::new(options.backoff, LONGEST_BACKOFF);
        loop {
            self.may_go_on()?;
            let mut call = self.call_for(step, "", &self.body.cancel, options.timeout, true)?;
            if self.body.deadline < call.deadline {
                (call.deadline, call.timeout) = (self.body.deadline, self.body.timeout);
            }
            let call = Arc::new(call);
            (step.status, step.tries, step.undoable, step.started) =
                (StepStatus::Running, step.tries + 1, options.undo.is_some(), clock::now());
            self.write(step, options.once)?;
            call.context.emit(Event::StepStarted { name: &label, attempt: step.tries });

            let error = match wanted
                .work
                .call(call.clone(), wanted.argument.clone(), among_others)
                .await
                .and_then(|value| self.within_limit(value))
            {
                Ok(value) => return self.conclude(step, Ok(value), options.once),
                Err(error) => call.context.hub.propagate_wait(&call, error),
            };
            let (kind, cut_short) = (error.kind(), call.check().is_err_and(|why| why.kind() != ErrorKind::Held));
            let failure = match kind {
                ErrorKind::Held => {
                    (step.status, step.tries) = (StepStatus::Waiting, step.tries - 1);
                    self.write(step, false)?;
                    self.tell_ended(&label, step, Some(&error));
                    return Err(Break::Waiting(Wait::for_held_call(error)));
                }
                _ if options.once
                    && (cut_short
                        || kind == ErrorKind::Unknown
                        || (kind == ErrorKind::Timeout && call.has_changed())) =>
                {
                    let doubt = self.in_doubt(step, &format!("was cut short ({})", self.mask.text(error.message())));
                    return Err(self.stop.get().cloned().unwrap_or(doubt));
                }
                _ if call.cancel.is_cancelled()
                    || (kind == ErrorKind::Cancelled && self.runner.shutdown.draining.is_cancelled()) =>
                {
                    return Err(self.stop.get().cloned().unwrap_or_else(Break::interrupted));
                }
                // A child whose `once` step is in doubt leaves its parent in the same doubt.
                ErrorKind::Unknown if step.kind == "flow" => return Err(Break::Fatal(error)),
                ErrorKind::Unknown | ErrorKind::Cancelled => error.with_kind(ErrorKind::Failed),
                _ => error,
            };
            if step.tries > options.retries
                || !matches!(kind, ErrorKind::Failed | ErrorKind::Timeout | ErrorKind::Unknown)
            {
                let failure = failure.about(format_args!("{} \"{label}\"", step.kind));
                return self.conclude(step, Err(failure), options.once);
            }
            (step.status, step.error) = (StepStatus::Waiting, Some(self.mask.error(failure)));
            self.write(step, false)?;
            self.tell_ended(&label, step, step.error.as_ref());
            let pause = backoff.next_delay().min(self.body.deadline.saturating_duration_since(Instant::now()));
            self.runner
                .shutdown
                .draining
                .run_until_cancelled(self.body.cancel.run_until_cancelled(clock::sleep(pause)))
                .await;
        }
    }

    /// Undoes the finished steps, last first, and says which could not be undone.
    pub(super) async fn undo(&self) -> Result<Vec<String>, Break> {
        *self.thinking_since.lock() = None;
        let mut undos = std::mem::take(&mut *self.undos.lock());
        undos.sort_by_key(|(step, ..)| (step.position, step.started + step.duration_ms.unwrap_or(0)));
        let mut failures = Vec::new();
        for (mut step, undo, timeout) in undos.into_iter().rev() {
            let label = format!("undo {}", step.label());
            let call = Arc::new(self.call_for(&step, ":undo", &self.runner.shutdown.stopping, timeout, false)?);
            call.context.emit(Event::StepStarted { name: &label, attempt: 1 });
            let (began, value) = (Instant::now(), self.runner.store.open_value(&step.value, &self.mask)?);
            step.error = match undo
                .call(call.clone(), Some(value), false)
                .await
                .map_err(|error| call.context.hub.propagate_wait(&call, error))
            {
                Err(_) if call.cancel.is_cancelled() => return Err(Break::interrupted()),
                Err(hold) if hold.kind() == ErrorKind::Held => return Err(Break::Waiting(Wait::for_held_call(hold))),
                result => result.err().map(|error| self.mask.error(error)),
            };
            step.status = if step.error.is_none() { StepStatus::Undone } else { StepStatus::UndoFailed };
            self.write(&step, false)?;
            call.context.emit(Event::StepEnded { name: &label, took: began.elapsed(), error: step.error.as_ref() });
            failures.extend(
                step.error
                    .as_ref()
                    .map(|error| format!("\"{}\" could not be undone: {}", step.label(), error.message())),
            );
        }
        Ok(failures)
    }

    /// Each try sees today's grants, guards and secrets.
    fn call_for(
        &self,
        step: &Step,
        suffix: &str,
        cancel: &CancellationToken,
        timeout: Duration,
        permit: bool,
    ) -> Result<Call, Break> {
        let version = self.runner.versions.open(&self.run)?;
        if let Some(refusal) = version.refusal.filter(|_| permit) {
            return Err(Break::Fatal(refusal));
        }
        let context = Arc::new(RequestContext { hub: version.hub, ..RequestContext::clone(&self.body.context) });
        let mut call = Call::new(self.run.call.clone(), context, None, cancel.child_token(), timeout);
        call.depth = self.run.depth;
        call.tool = format!("{}/{}", self.flow.name, step.label());
        call.file.clone_from(&self.flow.source.location.file);
        call.uses = version.flow.uses.clone();
        call.restricted = !version.flow.restricted.is_empty();
        // A key goes into headers and file names, so a branch's own text stays out of it.
        let branch =
            if step.branch.is_empty() { String::new() } else { format!(":{:.12}", value::digest([&step.branch])) };
        call.stable_key = format!("{}:{}{branch}{suffix}", self.run.id, step.position).into();
        Ok(call)
    }

    fn within_limit(&self, value: Value) -> Result<Value> {
        self.body.context.hub.limits().check_result(&value).map(|()| value)
    }

    fn in_doubt(&self, step: &mut Step, what_happened: &str) -> Break {
        let id = &self.run.id;
        let doubt = Error::new(ErrorKind::Unknown, format!("step \"{}\" {what_happened}, and its outcome is unknown", step.label())).hint(format!(
            "see whether it took effect, then run `hubrun runs resume {id} --skip` if it did, or `hubrun runs resume {id} --retry` if not"
        ));
        (step.status, step.error) = (StepStatus::Unknown, Some(doubt.clone()));
        self.write(step, false).err().unwrap_or(Break::Fatal(doubt))
    }

    fn tell_ended(&self, name: &str, step: &Step, error: Option<&Error>) {
        let took = Duration::from_millis((clock::now() - step.started).unsigned_abs());
        self.body.context.emit(Event::StepEnded { name, took, error });
    }
}
