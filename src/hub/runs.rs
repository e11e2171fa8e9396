//! What runs need of the hub: the scripts that they started with, and someone to carry them on.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::{Core, Hub, Request, Snapshot};
use crate::access::Permissions;
use crate::catalog::Catalog;
use crate::domain::{Caller, Event, Observer};
use crate::error::{Error, ErrorKind, Result};
use crate::flow::{self, PinnedScripts, PinnedVersion, Runner};
use crate::load::LoadedFile;
use crate::secrets::Mask;
use crate::store::{Approval, AuditRow, Run, Store};
use crate::value::{self, json};

impl Snapshot {
    /// Stores this version's scripts, and gives the hash of their list.
    pub(super) fn pin(&self) -> Result<&str> {
        if let Some(hash) = self.pinned_as.get() {
            return Ok(hash);
        }
        let list = self.list_of_scripts();
        let hash = value::digest([&list]);
        self.bare.store.pin(self.scripts().flat_map(|unit| unit.pin()).chain([(hash.clone(), list)]))?;
        Ok(self.pinned_as.get_or_init(|| hash))
    }

    fn scripts(&self) -> impl Iterator<Item = &Arc<LoadedFile>> {
        self.files.iter().filter(|unit| unit.script.is_some())
    }

    fn list_of_scripts(&self) -> String {
        self.scripts().map(|unit| &*unit.version).collect::<Vec<_>>().join("\n")
    }
}

impl Core {
    /// Today's hub with the scripts that are stored under `hash`.
    fn with_scripts(self: &Arc<Self>, hash: &str) -> Result<Arc<Snapshot>> {
        let today = self.live.load_full();
        if today.pinned_as.get().is_some_and(|own| own == hash) {
            return Ok(today);
        }
        if let Some(known) = today.with_older_scripts.lock().get(hash) {
            return Ok(known.clone());
        }
        let (list, catalog) = (self.store.pinned(hash)?, today.catalog());
        if list == today.list_of_scripts() {
            today.pinned_as.get_or_init(|| hash.to_owned());
            return Ok(today);
        }
        let unchanged: HashMap<_, _> = today.scripts().map(|unit| (&*unit.version, unit)).collect();
        let script = |version: &str| match unchanged.get(version) {
            Some(unit) => Ok(Arc::clone(unit)),
            None => LoadedFile::unpin(version, |hash| self.store.pinned(hash), &catalog.environment, &self.services),
        };
        let scripts = list.lines().map(script).collect::<Result<Vec<_>>>()?;
        let others = catalog.without_scripts();
        let definitions = scripts.iter().map(|unit| &unit.definitions).chain([&others]);
        let pinned = Catalog::new(definitions, catalog.environment.clone(), catalog.layout.clone())
            .with_live_guards(today.bare.catalog.clone());
        self.learn_secrets(&pinned);
        let snapshot = Arc::new(Snapshot::new(self, pinned, scripts));
        snapshot.pinned_as.get_or_init(|| hash.to_owned());
        today.with_older_scripts.lock().insert(hash.to_owned(), snapshot.clone());
        Ok(snapshot)
    }
}

impl PinnedScripts for Hub {
    fn open(&self, run: &Run) -> Result<PinnedVersion> {
        let snapshot = self.0.with_scripts(&run.scripts)?;
        let missing = || Error::failed(format!("the stored scripts have no flow \"{}\"", run.flow));
        let flow = snapshot.catalog().flows.get(&run.flow).ok_or_else(missing)?.clone();
        if let Some(why) = &flow.disabled {
            return Err(why.clone().about(format_args!("flow \"{}\" is disabled", run.flow)));
        }
        let refusal = snapshot.gate().policy(&run.caller).check_scopes().err();
        Ok(PinnedVersion { hub: snapshot, flow, refusal })
    }

    fn mask(&self, caller: &Caller) -> Mask {
        self.mask_for(caller)
    }
}

impl Hub {
    pub(crate) fn runner(&self) -> Runner {
        Runner { store: self.0.store.clone(), versions: Arc::new(self.clone()), shutdown: self.0.shutdown.clone() }
    }

    /// Starts a flow, and gives its run however that went. An error means that there is no run, or no word of it.
    pub(crate) async fn run_flow(&self, request: Request<'_>) -> Result<Run> {
        let (started, outer) = (Arc::new(OnceLock::new()), request.observer.clone());
        let noted = started.clone();
        let observer: Observer = Arc::new(move |event| {
            if let Event::RunStarted { id, .. } = event {
                noted.get_or_init(|| id.to_owned());
            }
            if let Some(outer) = &outer {
                outer(event);
            }
        });
        let result = self.request(Request { observer: Some(observer), ..request }).await;
        let run = started
            .get()
            .map(|id| self.0.store.run(id).map_err(|error| flow::with_stored_run_hint(id, error)))
            .transpose()?;
        match (run, result) {
            (Some(run), Err(error))
                if run.ended.is_some() || matches!(error.kind(), ErrorKind::Held | ErrorKind::Cancelled) =>
            {
                Ok(run)
            }
            (_, Err(error)) => Err(error),
            (run, Ok(_)) => run.ok_or_else(|| Error::failed("the flow started no run")),
        }
    }

    /// Drives a run as far as it goes, or follows the process that does.
    pub(crate) async fn resume_run(&self, id: &str, observer: Option<Observer>) -> Result<Run> {
        self.runner().drive_or_follow(self.0.store.claim(id)?, observer).await.map_err(|error| self.mask().error(error))
    }

    /// With no server to do it, carries on the runs that waited for `ended`: its parent, and the next in line.
    pub(crate) async fn resume_dependents(&self, ended: &Run) -> Result<()> {
        let mut ended = vec![ended.clone()];
        while let Some(run) =
            ended.pop().filter(|_| !self.0.store.has_server() && !self.0.shutdown.draining.is_cancelled())
        {
            for id in self.0.store.waiting_on(&run)? {
                let next = self.resume_run(&id, None).await?;
                tracing::info!(
                    "run {id} of flow \"{}\" waited for this one, and is now {}",
                    next.flow,
                    next.status.as_str()
                );
                ended.push(next);
            }
        }
        Ok(())
    }
}

/// Approves or rejects. A refused attempt is recorded too.
pub(crate) fn decide(
    store: &Store,
    id: &str,
    decider: &Permissions,
    approved: bool,
    note: Option<&str>,
) -> Result<Approval> {
    let approval = store.approval(id)?;
    if let Err(refusal) = decider.may_decide(&approval.caller, approval.by.as_deref()) {
        let action = if approved { "approve" } else { "reject" };
        let row = AuditRow::action(decider.caller, action, json!({ "approval": id }));
        store.record_now(&row.refused(&refusal))?;
        return Err(refusal);
    }
    store.decide(id, decider.caller, approved, note)
}
