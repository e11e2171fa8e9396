//! Driving a run: replaying it once under its lease, and storing how it stopped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

use super::replay::Replay;
use super::runner::FlowRunner;
use super::stop_reason::StopReason;
use crate::clock;
use crate::domain::{Observer, Principal};
use crate::error::{Error, ErrorKind, Result};
use crate::process::workers;
use crate::store::{Lease, Run, Wait, WaitReason};
use crate::value::{HumanDuration, Value};

/// How long a server waits before it resumes a run after an error that is not the flow's fault, such as a wrong key.
const STALLED_RETRY_DELAY: Duration = Duration::from_secs(90);

impl FlowRunner {
    /// Returns the run as it is stored afterwards: ended, waiting or interrupted. An error means that it is stalled.
    pub(super) async fn drive(&self, run: Run, lease: Lease, observer: Option<Observer>) -> Result<Run> {
        let runner = self.clone();
        let began = Instant::now();
        let lease = Arc::new(lease);
        let replay_lease = lease.clone();
        let result = workers::run(move || {
            let replay = Arc::new(Replay::open(runner, run, replay_lease, observer)?);
            let _watchdog = AbortOnDropHandle::new(tokio::spawn(watchdog(replay.clone())));
            let result = replay.run_and_store_outcome().inspect(|run| replay.count_if_ended(run));
            // The undo functions keep the script's VM alive, and must be dropped on this thread.
            replay.undoable_steps.lock().clear();
            result
        })
        .await;
        let Err(error) = result else { return result };
        if self.store.had_outage_since(began) {
            return self.store.release_run(&lease, None, None).map_err(|_| error);
        }
        let wait = Wait::new(WaitReason::Stalled, error.clone());
        _ = self.store.release_run(&lease, Some(&wait), Some(clock::from_now(STALLED_RETRY_DELAY)));
        Err(error)
    }
}

impl Replay {
    fn run_and_store_outcome(self: &Arc<Self>) -> Result<Run> {
        let store = &self.runner.store;
        // A dry run, and a run that only has to be undone, do not queue.
        let concurrency = if self.run.dry_run || self.run.error.is_some() { None } else { self.flow.concurrency };
        if !store.admit_run(&self.lease, &self.flow.name, concurrency)? {
            return self.suspend(StopReason::Waiting(self.concurrency_wait()));
        }
        match self.run_body() {
            // The run may have been cancelled since the watchdog last checked.
            Ok(value) => match store.heartbeat(&self.lease)? {
                None => store.finish_run(&self.lease, Ok(&store.encrypt_value(&value, &self.mask)?)),
                Some(run_error) => self.undo_and_fail(run_error),
            },
            Err(StopReason::Raised(error) | StopReason::Fatal(error)) => self.undo_and_fail(error),
            Err(reason) => self.suspend(reason),
        }
    }

    fn count_if_ended(&self, run: &Run) {
        if let Some(ended) = run.ended.filter(|_| !run.dry_run) {
            let duration = Duration::from_millis((ended - run.created).max(0).unsigned_abs());
            self.body.context.hub.metrics().flows.record(&run.flow, run.status.as_str(), duration);
        }
    }

    fn run_body(self: &Arc<Self>) -> Result<Value, StopReason> {
        let result = self.flow.body.run(self.body.clone(), self.clone(), &self.args);
        self.flush_journal()?;
        if let Some(reason) = self.stop_reason.get() {
            return Err(reason.clone());
        }
        if self.runner.shutdown.stopping.is_cancelled() {
            return Err(StopReason::interrupted());
        }
        let value = result.map_err(StopReason::Raised)?;
        self.limits().check_result(&value).map_err(StopReason::Raised)?;
        self.check_fully_replayed()?;
        Ok(value)
    }

    fn undo_and_fail(&self, error: Error) -> Result<Run> {
        // If the run already has an error, that earlier one stands.
        let run_error = self.runner.store.mark_failing(&self.lease, &self.mask.error(error))?;
        // Undoing the steps around one that may or may not have happened could do more harm than good.
        let undone =
            if run_error.kind() == ErrorKind::Unknown { Ok(Vec::new()) } else { workers::wait(self.undo_steps()) };
        match undone {
            Ok(undo_failures) => self.fail(run_error.with_hints(undo_failures)),
            Err(reason) => self.suspend(reason),
        }
    }

    fn fail(&self, error: Error) -> Result<Run> {
        let run = self.runner.store.finish_run(&self.lease, Err(&error))?;
        if error.kind() == ErrorKind::Cancelled {
            return Ok(run);
        }
        let text = format!("run {} of flow \"{}\" failed: {}", run.id, run.flow, error.message());
        if self.runner.logs_failures {
            let location = error.location().map(|location| format!(" ({location})")).unwrap_or_default();
            self.body.warn(format_args!("{text}{location}"));
        }
        if !run.dry_run && run.parent.is_none() && run.caller.principal != Principal::notifier() {
            self.body.context.hub.notify("run_failed", text, &run.id);
        }
        Ok(run)
    }

    /// Releases the lease of a run that has not ended. For a stalled run it returns the error, and `drive` does that.
    fn suspend(&self, reason: StopReason) -> Result<Run> {
        let store = &self.runner.store;
        match reason {
            StopReason::Waiting(mut wait) => {
                wait.explanation = self.mask.error(wait.explanation);
                store.release_run(&self.lease, Some(&wait), *self.wake_at.lock())
            }
            StopReason::Interrupted(_) => store.release_run(&self.lease, None, None),
            StopReason::Stalled(error) | StopReason::Raised(error) | StopReason::Fatal(error) => Err(error),
        }
    }

    fn concurrency_wait(&self) -> Wait {
        let message =
            format!("run {} is queued, because flow \"{}\" is at its `concurrency` limit", self.run.id, self.flow.name);
        let explanation = Error::new(ErrorKind::Held, message).hint("`hubrun runs` shows the runs ahead of it");
        Wait::new(WaitReason::Concurrency, explanation)
    }
}

/// Renews the lease. Aborts the body if the run is cancelled, is taken over, or runs too long outside any step.
async fn watchdog(replay: Arc<Replay>) {
    let store = &replay.runner.store;
    let timeout = replay.limits().timeout;
    let is_stuck_outside_steps = || replay.outside_steps_since.lock().is_some_and(|since| since.elapsed() > timeout.0);
    loop {
        tokio::time::sleep(store.lease_poll_interval()).await;
        // The script may compute for long before its next step. If this fails, so does the next write.
        _ = replay.flush_journal();
        let reason = match store.poll_lease(&replay.lease) {
            Ok(Some(run_error)) if replay.run.error.is_none() => StopReason::Fatal(run_error),
            Err(lease_lost) if lease_lost.kind() == ErrorKind::Cancelled => StopReason::Stalled(lease_lost),
            // A replica that can still reach the database may be taking the run over.
            Err(outage) if store.is_shared() && replay.lease.time_left().is_zero() => StopReason::Interrupted(outage),
            _ if is_stuck_outside_steps() => StopReason::Fatal(outside_steps_error(timeout)),
            Ok(_) | Err(_) => continue,
        };
        replay.abort_body(reason);
        replay.body.cancel.cancel();
    }
}

fn outside_steps_error(timeout: HumanDuration) -> Error {
    Error::new(ErrorKind::Timeout, format!("the flow ran for {timeout} outside any step"))
        .hint("put long work in a `job.step`")
}
