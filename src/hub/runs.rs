//! Starting and resuming runs for a surface.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use super::Hub;
use super::request::HubRequest;
use crate::domain::{Caller, Dispatcher, Event, Observer};
use crate::error::{Error, ErrorKind, Result};
use crate::flow::{self, FlowRunner};
use crate::store::{Reopening, Run, Signal, Upgrade};
use crate::value::Value;

impl Hub {
    pub(crate) fn flow_runner(&self) -> FlowRunner {
        FlowRunner {
            store: self.0.store.clone(),
            pinned_scripts: Arc::new(self.clone()),
            shutdown: self.0.shutdown.clone(),
            logs_failures: self.0.is_long_lived.load(Ordering::Relaxed),
        }
    }

    /// Starts a flow, and returns its run, even if that has failed or is waiting.
    /// An error means that no run was started, or that its state is not known.
    pub(crate) async fn run_flow(&self, request: HubRequest<'_>) -> Result<Run> {
        let run_id = Arc::new(OnceLock::new());
        let observer = capture_run_id(run_id.clone(), request.observer.clone());
        let result = self.request(HubRequest { observer: Some(observer), ..request }).await;
        let Some(id) = run_id.get() else {
            return Err(result.err().unwrap_or_else(|| Error::failed("the flow started no run")));
        };
        let run = self.0.store.run(id).map_err(|error| flow::with_stored_run_hint(id, error))?;
        let Err(error) = result else { return Ok(run) };
        let run_explains_error = run.ended.is_some() || matches!(error.kind(), ErrorKind::Held | ErrorKind::Cancelled);
        if run_explains_error { Ok(run) } else { Err(error) }
    }

    /// Drives a run as far as it goes, or follows the process that does.
    pub(crate) async fn resume_run(&self, id: &str, observer: Option<Observer>) -> Result<Run> {
        let claimed = self.0.store.claim_run(id)?;
        self.flow_runner().drive_or_follow(claimed, observer).await.map_err(|error| self.mask().error(error))
    }

    /// Reopens a run on the live scripts. Nothing changes unless its journal fits them, and so do its children's.
    pub(crate) async fn reopen_on_latest(&self, by: &Caller, id: &str, reopening: Reopening) -> Result<()> {
        let (store, snapshot, runner) = (self.store(), self.snapshot(), self.flow_runner());
        let mut unchecked = vec![id.to_owned()];
        let mut runs = Vec::new();
        while let Some(id) = unchecked.pop() {
            let run = store.run(&id)?;
            unchecked.extend(store.children_to_resume(&run)?);
            let checked = async { runner.check_journal(run.clone(), snapshot.clone().version_for(&run)?).await };
            let refuse =
                |error: Error| error.with_kind(ErrorKind::Failed).about(format_args!("run {id} keeps its scripts"));
            runs.push(checked.await.map_err(refuse)?);
        }
        store.reopen_run(by, id, reopening, Some(&Upgrade { scripts: &*snapshot, runs }))
    }

    /// Sends a signal from outside any script. Returns the run that got it, if one was waiting.
    pub(crate) fn signal(
        &self,
        caller: &Caller,
        key: &str,
        value: &Value,
        only_for: Option<&str>,
    ) -> Result<Option<String>> {
        self.snapshot().limits().check_result(value)?;
        self.0.store.send_signal(Signal { key, value, caller, mask: &self.mask_for(caller), call: None, only_for })
    }

    /// Resumes the runs that waited for `ended`, such as its parent and the next in its flow's queue, and then those
    /// that waited for them. If a server is running, that is left to the server.
    pub(crate) async fn resume_dependents(&self, ended: &Run) -> Result<()> {
        let mut to_visit = vec![ended.clone()];
        while let Some(run) = to_visit.pop() {
            if self.0.store.has_server() || self.0.shutdown.draining.is_cancelled() {
                break;
            }
            for id in self.0.store.runs_woken_by(&run)? {
                let dependent = self.resume_run(&id, None).await?;
                let status = dependent.status.as_str();
                tracing::info!("run {id} of flow \"{}\" waited for this one, and is now {status}", dependent.flow);
                to_visit.push(dependent);
            }
        }
        Ok(())
    }
}

/// Returns an observer that sets `run_id` from the first run that starts, and passes every event on to `next`.
fn capture_run_id(run_id: Arc<OnceLock<String>>, next: Option<Observer>) -> Observer {
    Arc::new(move |event| {
        if let Event::RunStarted { id, .. } = event {
            run_id.get_or_init(|| id.to_owned());
        }
        if let Some(next) = &next {
            next(event);
        }
    })
}
