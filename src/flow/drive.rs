//! One pass over a run: replay it, and write down how it stopped.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::job::{Break, Journal};
use super::{LOOK_EVERY, Runner};
use crate::clock;
use crate::domain::{Observer, Principal};
use crate::error::{Error, ErrorKind, Result};
use crate::process::workers;
use crate::store::{Lease, Run, Wait, WaitReason};
use crate::value::{HumanDuration, Value};

/// How long a server leaves a run alone after trouble that is not the run's own, such as a wrong key.
const STALL: Duration = Duration::from_secs(90);

impl Runner {
    pub(super) async fn drive(&self, run: Run, lease: Lease, observer: Option<Observer>) -> Result<Run> {
        let (runner, lease) = (self.clone(), Arc::new(lease));
        let held = lease.clone();
        let driven = workers::run(move || {
            let journal = Arc::new(Journal::open(runner, run, held, observer)?);
            let _watching = AbortOnDropHandle::new(tokio::spawn(watch(journal.clone())));
            let result = journal.replay();
            // The functions that undo steps keep the script's VM alive, and belong to this thread.
            journal.undos.lock().clear();
            result
        });
        let result = driven.await;
        if let Err(error) = &result {
            let wait = Wait::new(WaitReason::Stalled, error.clone());
            _ = self.store.release(&lease, Some(&wait), Some(clock::from_now(STALL)));
        }
        result
    }
}

impl Journal {
    fn replay(self: &Arc<Self>) -> Result<Run> {
        let (store, lease) = (&self.runner.store, &self.lease);
        let limit = self.flow.concurrency.filter(|_| !self.run.dry_run && self.run.error.is_none());
        let mut stop = if store.admit(lease, &self.flow.name, limit)? {
            match self.run_body() {
                Ok(value) => match store.heartbeat(lease)? {
                    None => return store.finish(lease, Ok(&store.seal_value(&value, &self.mask)?)),
                    Some(reason) => Break::Fatal(reason),
                },
                Err(stop) => stop,
            }
        } else {
            let turn =
                format!("run {} waits for its turn: flow \"{}\" limits its `concurrency`", self.run.id, self.flow.name);
            let explanation = Error::new(ErrorKind::Held, turn).hint("`hubrun runs` shows the runs ahead of it");
            Break::Waiting(Wait::new(WaitReason::Concurrency, explanation))
        };
        if let Break::Raised(error) | Break::Fatal(error) = &stop {
            let reason = store.mark_failing(lease, &self.mask.error(error.clone()))?;
            // Undoing the steps around one that may or may not have happened could do more harm than good.
            let undone = if reason.kind() == ErrorKind::Unknown { Ok(Vec::new()) } else { workers::wait(self.undo()) };
            match undone {
                Ok(failures) => return self.fail(reason.with_hints(failures)),
                Err(other) => stop = other,
            }
        }
        match stop {
            Break::Waiting(mut wait) => {
                wait.explanation = self.mask.error(wait.explanation);
                store.release(lease, Some(&wait), *self.wake.lock())
            }
            Break::Interrupted(_) => store.release(lease, None, None),
            Break::Stalled(trouble) | Break::Raised(trouble) | Break::Fatal(trouble) => Err(trouble),
        }
    }

    fn run_body(self: &Arc<Self>) -> Result<Value, Break> {
        let result = self.flow.body.run(self.body.clone(), self.clone(), &self.args);
        if let Some(stop) = self.stop.get() {
            return Err(stop.clone());
        }
        if self.runner.shutdown.stopping.is_cancelled() {
            return Err(Break::interrupted());
        }
        let value = result.map_err(Break::Raised)?;
        self.body.context.hub.limits().check_result(&value).map_err(Break::Raised)?;
        self.check_nothing_skipped().map(|()| value)
    }

    fn fail(&self, reason: Error) -> Result<Run> {
        let run = self.runner.store.finish(&self.lease, Err(&reason))?;
        if reason.kind() != ErrorKind::Cancelled
            && !run.dry_run
            && run.parent.is_none()
            && run.caller.principal != Principal::notifier()
        {
            let text = format!("run {} of flow \"{}\" failed: {}", run.id, run.flow, reason.message());
            self.body.context.hub.notify("run_failed", text, &run.id);
        }
        Ok(run)
    }
}

/// Keeps the lease, and stops the body when the run is cancelled, taken over, or busy with no step.
async fn watch(journal: Arc<Journal>) {
    let patience = journal.body.context.hub.limits().timeout;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let stop = match journal.runner.store.heartbeat(&journal.lease) {
            Ok(Some(reason)) if journal.run.error.is_none() => Break::Fatal(reason),
            Err(lost) if lost.kind() == ErrorKind::Cancelled => Break::Stalled(lost),
            _ if journal.thinking_since.lock().is_some_and(|since| since.elapsed() > patience.0) => {
                Break::Fatal(outside_steps(patience))
            }
            Ok(_) | Err(_) => continue,
        };
        journal.halt(stop);
        journal.body.cancel.cancel();
    }
}

fn outside_steps(patience: HumanDuration) -> Error {
    Error::new(ErrorKind::Timeout, format!("the flow ran for {patience} outside any step"))
        .hint("put long work in a `job.step`")
}
