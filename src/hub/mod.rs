//! The hub: it wires the other modules together, and is the library's public API.
//!
//! - [`Hub`] is a handle to a loaded hub. Its clones share one `HubState`.
//! - [`Snapshot`] is one version of the hub's definitions, with its gate and its connectors. A reload *publishes* a new
//!   one, which is then the *live* snapshot. A person with connectors, and a run with older scripts, each get a variant
//!   of it (`personal.rs` and `pinned.rs`).
//! - [`HubRequest`] is a call from outside. Nested calls come back in through `dispatcher.rs`.
//! - [`NativeTool`] is a tool that an embedding program writes in Rust.

mod api_check;
mod approvals;
mod chat;
mod connect_account;
mod connectors;
mod conversations;
mod diagnostics;
mod dispatcher;
mod held_calls;
mod history;
mod maintenance;
mod native;
mod personal;
mod pinned;
mod publish;
mod relay;
mod reload;
mod request;
mod runs;
mod scheduler;
mod snapshot;
mod stored_servers;
mod test_hub;
mod webhooks;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

pub(crate) use approvals::decide;
pub(crate) use chat::{ChatRequest, ChatResponse};
pub use native::NativeTool;
pub(crate) use request::HubRequest;
pub(crate) use snapshot::Snapshot;
pub(crate) use webhooks::WebhookOutcome;

use crate::browser::Browser;
use crate::connector::Connectors;
use crate::domain::{Caller, Definitions, Environment, Fakes};
use crate::error::{Error, ErrorKind, Result};
use crate::flow::Shutdown;
use crate::host::Services;
use crate::load::{self, Loader};
use crate::process::{blocking, workers};
use crate::python::Python;
use crate::secrets::{Mask, Secrets};
use crate::store::Store;
use crate::telemetry::Metrics;

/// How long work in progress gets to finish when the hub closes.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the remaining work then gets to end, once it is cancelled.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

/// A folder of scripts, loaded and ready for calls. Clones share one hub.
#[derive(Clone)]
pub struct Hub(Arc<HubState>);

struct HubState {
    store: Arc<Store>,
    services: Arc<Services>,
    metrics: Arc<Metrics>,
    secrets: Arc<Secrets>,
    connectors: Arc<Connectors>,
    /// Set once the hub watches its files. It then also keeps every connector running.
    is_long_lived: AtomicBool,
    live: ArcSwap<Snapshot>,
    /// Its lock is also taken to publish a snapshot, which keeps versions in order.
    loader: Mutex<Loader>,
    native_tools: Mutex<Definitions>,
    history: Mutex<history::ReloadHistory>,
    browser: Mutex<Option<Arc<Browser>>>,
    fakes: Option<Arc<Fakes>>,
    shutdown: Shutdown,
    /// The tasks that reload and maintain the hub. They use the store, so it is closed after them.
    background: TaskTracker,
    /// Signals that the set of tools that some caller can call may have changed.
    changes: watch::Sender<()>,
}

impl Hub {
    /// Loads the hub in `folder`. It needs a Tokio runtime with timers and I/O.
    ///
    /// # Errors
    /// If a file does not load. The error lists every such file.
    pub async fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let (hub, errors) = Self::load(&load::find_hub(Some(folder), Path::new(""))?).await?;
        if let Err(error) = check_load_errors(errors).and_then(|()| hub.0.store.prepare()) {
            hub.close().await;
            return Err(error);
        }
        hub.0.loader.lock().unresolved_root = std::path::absolute(folder).ok();
        hub.spawn_maintenance();
        Ok(hub)
    }

    /// Returns a hub of the files that load, and the errors of those that do not.
    pub(crate) async fn load(root: &Path) -> Result<(Self, Vec<Error>)> {
        Self::load_with(root, load::new_store(root)?, None, Environment::default()).await
    }

    /// Like `load`, for comparing definitions. It uses no variable, and has its state in `scratch`.
    pub(crate) async fn load_without_variables(root: &Path, scratch: &Path) -> Result<(Self, Vec<Error>)> {
        Self::load_with(root, Store::new(scratch), None, Environment { is_withheld: true, ..Default::default() }).await
    }

    async fn load_with(
        root: &Path,
        store: Store,
        fakes: Option<Arc<Fakes>>,
        environment: Environment,
    ) -> Result<(Self, Vec<Error>)> {
        let store = Arc::new(store);
        let metrics = Arc::<Metrics>::default();
        let secrets = Arc::<Secrets>::default();
        let services = Arc::new(Services::new(store.clone(), Python::new(secrets.clone(), fakes.is_some())));
        let changes = watch::Sender::new(());
        let hub = Self(Arc::new(HubState {
            connectors: Connectors::new(root.to_owned(), store.clone(), secrets.clone(), changes.clone()),
            is_long_lived: AtomicBool::new(false),
            live: ArcSwap::from_pointee(Snapshot::empty(store.clone(), metrics.clone())),
            loader: Mutex::new(Loader::new(root.to_owned(), services.clone())),
            store,
            services,
            metrics,
            secrets,
            native_tools: Mutex::default(),
            history: Mutex::default(),
            browser: Mutex::default(),
            fakes,
            shutdown: Shutdown::default(),
            background: TaskTracker::new(),
            changes,
        }));
        hub.0.loader.lock().loaded.environment = environment;
        let state = hub.0.clone();
        let outcome = workers::run(move || state.first_load()).await?;
        Ok((hub, outcome.errors))
    }

    /// Lets the calls and steps in progress finish, for up to ten seconds, then cancels the rest.
    pub async fn close(&self) {
        let Shutdown { draining, stopping, work, .. } = &self.0.shutdown;
        work.close();
        draining.cancel();
        _ = tokio::time::timeout(DRAIN_TIMEOUT, work.wait()).await;
        stopping.cancel();
        self.0.store.stop_waiting();
        _ = tokio::time::timeout(CANCEL_TIMEOUT, work.wait()).await;
        self.0.connectors.close().await;
        self.0.background.close();
        _ = tokio::time::timeout(DRAIN_TIMEOUT, self.0.background.wait()).await;
        // The queue may have been claiming a run. Unless that is released, other machines wait for its lease to expire.
        _ = tokio::time::timeout(CANCEL_TIMEOUT, work.wait()).await;
        self.0.services.python.close();
        if let Err(error) = blocking(|| self.0.store.close()) {
            tracing::warn!("{error}");
        }
    }

    /// Snapshots and handlers refer to the hub weakly, because it owns them.
    fn upgrade(state: &Weak<HubState>) -> Result<Self> {
        state.upgrade().map(Self).ok_or_else(|| Error::failed("the hub is closed"))
    }

    /// Returns the live snapshot, without anyone's personal connectors.
    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.0.live.load_full()
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.0.store
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    pub(crate) fn mask(&self) -> Mask {
        Mask::new(self.0.secrets.clone(), None)
    }

    /// Returns a mask that also covers the secrets of the caller's connections.
    pub(crate) fn mask_for(&self, caller: &Caller) -> Mask {
        Mask::new(self.0.secrets.clone(), Some(caller.name()))
    }

    pub(crate) fn shutdown(&self) -> &Shutdown {
        &self.0.shutdown
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }
}

/// Fails if there are any errors, with one error that lists them all.
pub(crate) fn check_load_errors(errors: Vec<Error>) -> Result<()> {
    match &errors[..] {
        [] => Ok(()),
        [only] => Err(only.clone().with_kind(ErrorKind::Invalid)),
        several => {
            let list: String = several.iter().map(|error| format!("\n\nerror: {error}")).collect();
            Err(Error::invalid(format!("the hub does not load: it has {} errors{list}", several.len())))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn closing_waits_for_work_that_a_background_task_begins_late() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("hub.lua"), "hub 'desk' {}").unwrap();
        let hub = Hub::open(folder.path()).await.unwrap();
        let Shutdown { stopping, work, .. } = hub.shutdown().clone();
        let pause = || tokio::time::sleep(Duration::from_millis(50));
        hub.0.background.spawn(async move {
            stopping.cancelled().await;
            pause().await;
            work.spawn(pause());
        });
        hub.close().await;
        assert!(hub.shutdown().work.is_empty());
    }
}
