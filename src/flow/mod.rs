//! Durable runs. A flow's body is replayed from its journal until it ends or has to wait.

mod drive;
mod job;
pub mod schedule;
mod step;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::clock;
use crate::domain::{Call, Caller, Dispatcher, Event, Flow, Observer, Output};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::secrets::Mask;
use crate::store::{Lease, NewRun, Run, RunStatus, Store};
use crate::value::Value;

/// Whoever waits for a run stays through a `job.sleep` of up to this long.
const SHORT_SLEEP: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// How a run reaches the hub.
pub trait PinnedScripts: Send + Sync {
    /// Today's hub, with the scripts that the run started with.
    fn open(&self, run: &Run) -> Result<PinnedVersion>;
    /// The hub's secrets, and the caller's own.
    fn mask(&self, caller: &Caller) -> Mask;
}

pub struct PinnedVersion {
    pub hub: Arc<dyn Dispatcher>,
    pub flow: Arc<Flow>,
    /// Why the run's caller may no longer run it.
    pub refusal: Option<Error>,
}

/// The two stages of stopping, and the work that they wait for.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Nothing new begins.
    pub draining: CancellationToken,
    /// What is under way is cancelled.
    pub stopping: CancellationToken,
    pub work: TaskTracker,
}

#[derive(Clone)]
pub struct Runner {
    pub store: Arc<Store>,
    pub versions: Arc<dyn PinnedScripts>,
    pub shutdown: Shutdown,
}

impl Runner {
    /// Starts a run for a call that passed the gate, and gives its value, or an error that names the run.
    pub async fn start(&self, call: &Arc<Call>, flow: &Flow, scripts: &str, args: Value) -> Result<Output> {
        let (context, key) = (&call.context, call.stable_key.get());
        let mut shown = args.clone();
        flow.params.visit_secrets(&mut shown, &mut |secret| *secret = Mask::placeholder());
        let (run, lease) = self.store.create_run(&NewRun {
            key: key.map(String::as_str),
            flow: &flow.name,
            caller: &Caller { flow: Some(flow.name.clone()), ..Caller::clone(&context.caller) },
            args: self.store.seal_value_as(&args, context.mask.value(shown), &context.mask)?,
            scripts,
            call: &call.id,
            parent: context.run_id(),
            depth: call.depth,
            dry_run: context.dry_run,
        })?;
        let id = run.id.clone();
        context.emit(Event::RunStarted { id: &id, is_new: lease.is_some() });
        let claimed = if lease.is_some() { Ok((run, lease)) } else { self.store.claim(&id) };
        let run = async { self.drive_or_follow(claimed?, context.observer.clone()).await }
            .await
            .map_err(|error| with_stored_run_hint(&id, error));
        run.and_then(|run| self.result_of(run, &context.mask)).map_err(|error| error.with_run(id))
    }

    /// Drives a run, or follows the process that does, until it ends or waits for long.
    /// It goes on even if the caller goes away.
    pub async fn drive_or_follow(&self, claimed: (Run, Option<Lease>), observer: Option<Observer>) -> Result<Run> {
        let runner = self.clone();
        let attending = async move {
            let (mut run, mut lease) = claimed;
            loop {
                if let Some(lease) = lease {
                    run = runner.drive(run, lease, observer.clone()).await?;
                }
                let pause = match (run.status, run.wake.map(clock::time_until)) {
                    (RunStatus::Running, _) => tokio::time::sleep(LOOK_EVERY).left_future(),
                    (RunStatus::Waiting, Some(left))
                        if left.is_zero() || (left <= SHORT_SLEEP && run.approval().is_none()) =>
                    {
                        clock::sleep(left).right_future()
                    }
                    _ => return Ok(run),
                };
                if runner.shutdown.draining.run_until_cancelled(pause).await.is_none() {
                    return Ok(run);
                }
                (run, lease) = runner.store.claim(&run.id)?;
            }
        };
        self.shutdown.work.spawn(attending).await.context(|| "the run's task ended early")?
    }

    /// Takes up runs that were interrupted or whose wait is over, without waiting for them.
    pub fn resume_due_runs(&self) -> Result<()> {
        const AT_ONCE: u32 = 64;
        for due in self.store.due_runs(AT_ONCE)? {
            if let (run, Some(lease)) = self.store.claim(&due.id)? {
                let runner = self.clone();
                self.shutdown.work.spawn(async move {
                    match runner.drive(run, lease, None).await {
                        Ok(run) => tracing::info!("run {} of flow \"{}\" is {}", run.id, run.flow, run.status.as_str()),
                        Err(error) => tracing::error!("run {} cannot go on: {error}", due.id),
                    }
                });
            }
        }
        Ok(())
    }

    fn result_of(&self, run: Run, mask: &Mask) -> Result<Output> {
        match run.status {
            RunStatus::Done => self.store.open_value(&run.value, mask).map(Output::from),
            _ => Err(unfinished_error(&run)),
        }
    }
}

/// Whoever started a run must learn that it exists, or they would start another.
pub fn with_stored_run_hint(id: &str, trouble: Error) -> Error {
    trouble.hint(format!("run {id} is stored: do not start it again; `hubrun runs show {id}` tells how it stands"))
}

/// Why a run that is not done has no value.
pub fn unfinished_error(run: &Run) -> Error {
    match (run.status, &run.error, &run.wait) {
        (RunStatus::Waiting, _, Some(wait)) => wait.to_error(),
        (RunStatus::Failed | RunStatus::Cancelled, Some(error), _) => error.clone(),
        _ => Error::new(ErrorKind::Cancelled, format!("run {} was interrupted", run.id))
            .hint(format!("`hubrun runs resume {}` carries it on, and so does a running `hubrun serve`", run.id)),
    }
}
