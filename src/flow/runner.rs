//! Starting and resuming runs, and waiting for their results.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::pinned::PinnedScripts;
use super::shutdown::Shutdown;
use crate::clock;
use crate::domain::{Call, Caller, Event, Flow, Observer, Output};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::secrets::Mask;
use crate::store::{Lease, NewRun, Run, RunStatus, Scripts, Store, WaitReason};
use crate::telemetry::TRACEPARENT;
use crate::value::Value;

/// A caller that waits for a run keeps waiting through a `job.sleep` of up to this long.
pub(super) const MAX_SHORT_SLEEP: Duration = Duration::from_secs(60);
/// How often the store is checked for what other processes have done to a run.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct FlowRunner {
    pub store: Arc<Store>,
    pub pinned_scripts: Arc<dyn PinnedScripts>,
    pub shutdown: Shutdown,
    /// A command prints the failure of its run, so only a server logs it.
    pub logs_failures: bool,
}

impl FlowRunner {
    /// Starts a run for a call that passed the gate. Returns its value, or an error that names the run.
    /// If a run with the call's stable key exists, that run is resumed or followed instead.
    pub async fn start(&self, call: &Arc<Call>, flow: &Flow, scripts: &dyn Scripts, args: Value) -> Result<Output> {
        let context = &call.context;
        let (run, lease) = self.create_run(call, flow, scripts, &args)?;
        let id = run.id.clone();
        let is_new = lease.is_some();
        context.emit(Event::RunStarted { id: &id, is_new });

        let claimed = if is_new { Ok((run, lease)) } else { self.store.claim_run(&id) };
        let driven = match claimed {
            Ok(claimed) => {
                let _child_run = context.run.is_some().then(|| self.shutdown.child_runs.token());
                self.drive_or_follow(claimed, context.observer.clone()).await
            }
            Err(error) => Err(error),
        };
        let result = match driven {
            Ok(run) => self.result_of(run, &context.mask),
            Err(error) => Err(with_stored_run_hint(&id, error)),
        };
        result.map_err(|error| error.with_run(id))
    }

    /// Drives a run, or follows the process that owns its lease, until it ends or has a long wait.
    /// The run continues even if the returned future is dropped.
    pub async fn drive_or_follow(&self, claimed: (Run, Option<Lease>), observer: Option<Observer>) -> Result<Run> {
        let runner = self.clone();
        let task = async move {
            let (mut run, mut lease) = claimed;
            loop {
                if let Some(lease) = lease {
                    run = runner.drive(run, lease, observer.clone()).await?;
                }
                let Some(pause) = pause_before_next_claim(&run) else { return Ok(run) };
                if runner.shutdown.draining.run_until_cancelled(pause).await.is_none() {
                    return Ok(run);
                }
                (run, lease) = runner.store.claim_run(&run.id)?;
            }
        };
        self.shutdown.work.spawn(task).await.context(|| "the run's task ended early")?
    }

    /// Stores a new run and returns it with its lease, or returns the existing run of the call's key without one.
    fn create_run(
        &self,
        call: &Call,
        flow: &Flow,
        scripts: &dyn Scripts,
        args: &Value,
    ) -> Result<(Run, Option<Lease>)> {
        let context = &call.context;
        let is_outermost = call.self_and_ancestors().all(|other| other.tool == call.tool) && context.run.is_none();
        let mut redacted_args = args.clone();
        flow.params.visit_secrets(&mut redacted_args, &mut |secret| *secret = Mask::placeholder());
        self.store.create_run(&NewRun {
            key: call.stable_key.get().map(String::as_str),
            flow: &flow.name,
            caller: &Caller { flow: Some(flow.name.clone()), ..Caller::clone(&context.caller) },
            args: self.store.encrypt_value_as(args, context.mask.value(redacted_args), &context.mask)?,
            scripts,
            call: &call.id,
            parent: context.run_id(),
            depth: call.depth,
            dry_run: context.dry_run,
            trigger: context.trigger.as_deref().filter(|_| is_outermost),
            traceparent: call.span.fields().remove(TRACEPARENT),
        })
    }

    fn result_of(&self, run: Run, mask: &Mask) -> Result<Output> {
        match run.status {
            RunStatus::Done => self.store.decrypt_value(&run.value, mask).map(Output::from),
            _ => Err(unfinished_error(&run)),
        }
    }
}

/// Returns the pause after which to claim the run again, or `None` if it has ended or has a long wait.
fn pause_before_next_claim(run: &Run) -> Option<impl Future<Output = ()> + use<>> {
    match run.status {
        RunStatus::Running => Some(tokio::time::sleep(POLL_INTERVAL).left_future()),
        RunStatus::Waiting => {
            let remaining = clock::time_until(run.wake_at?);
            let waits_for_signal = run.wait.as_ref().is_some_and(|wait| wait.reason == WaitReason::Signal);
            let is_short_sleep = remaining <= MAX_SHORT_SLEEP && run.approval().is_none() && !waits_for_signal;
            if remaining.is_zero() || is_short_sleep { Some(clock::sleep(remaining).right_future()) } else { None }
        }
        _ => None,
    }
}

/// Adds a hint that the run exists. Without it, whoever started the run would start another.
pub fn with_stored_run_hint(id: &str, error: Error) -> Error {
    error.hint(format!("run {id} is stored: do not start it again; `hubrun runs show {id}` shows its status"))
}

/// Returns the reason why a run that is not done has no value.
pub fn unfinished_error(run: &Run) -> Error {
    match (run.status, &run.error, &run.wait) {
        (RunStatus::Waiting, _, Some(wait)) => wait.to_error(),
        (RunStatus::Failed | RunStatus::Cancelled, Some(error), _) => error.clone(),
        _ => Error::new(ErrorKind::Cancelled, format!("run {} was interrupted", run.id)).hint(format!(
            "resume it with `hubrun runs resume {}`, or start `hubrun serve`, which resumes it for you",
            run.id
        )),
    }
}
