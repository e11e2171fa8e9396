//! The wiring, and the library's face.

mod chat;
mod connectors;
mod history;
mod maintenance;
mod native;
mod personal;
mod reload;
mod runs;
mod snapshot;
mod test_hub;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use chat::{ChatRequest, ChatResponse};
pub use native::NativeTool;
pub(crate) use runs::decide;
pub(crate) use snapshot::Snapshot;

use crate::browser::Browser;
use crate::connector::Connectors;
use crate::domain::{
    AgentOptions, Caller, DefinitionKind, Definitions, Elicitor, Fakes, Observer, Output, RequestContext,
};
use crate::error::{Error, ErrorKind, Result};
use crate::flow::Shutdown;
use crate::gate::{CallSource, Metrics};
use crate::host::Services;
use crate::load::{self, Loader};
use crate::process::{blocking, workers};
use crate::secrets::{Mask, Secrets};
use crate::store::Store;
use crate::value::Value;

/// How long the work under way gets to finish when the hub closes, and then to end once it is cancelled.
const GRACE: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(2)];

/// A folder of scripts, loaded and ready for calls. Clones share one hub.
#[derive(Clone)]
pub struct Hub(Arc<Core>);

struct Core {
    store: Arc<Store>,
    services: Arc<Services>,
    metrics: Arc<Metrics>,
    secrets: Arc<Secrets>,
    connectors: Arc<Connectors>,
    /// A hub that watches its files also keeps every connector up.
    is_long_lived: AtomicBool,
    live: ArcSwap<Snapshot>,
    loader: Mutex<Loader>,
    natives: Mutex<Definitions>,
    history: Mutex<history::History>,
    browser: Mutex<Option<Arc<Browser>>>,
    fakes: Option<Arc<Fakes>>,
    shutdown: Shutdown,
    /// The tasks that reload and maintain the hub. They use the store, so it is closed after them.
    background: TaskTracker,
    /// Fires when what some caller may call may have changed.
    changes: watch::Sender<()>,
}

/// An outermost call.
pub(crate) struct Request<'a> {
    pub caller: Arc<Caller>,
    pub tool: &'a str,
    pub args: Value,
    pub observer: Option<Observer>,
    pub cancel: Option<&'a CancellationToken>,
    /// Makes starting a flow twice start it once.
    pub key: Option<String>,
    pub dry_run: bool,
    pub elicitor: Option<Arc<dyn Elicitor>>,
    pub kind: DefinitionKind,
    pub agent_options: AgentOptions,
}

impl<'a> Request<'a> {
    pub fn new(caller: impl Into<Arc<Caller>>, tool: &'a str, args: Value) -> Self {
        Self {
            caller: caller.into(),
            tool,
            args,
            observer: None,
            cancel: None,
            key: None,
            dry_run: false,
            elicitor: None,
            kind: DefinitionKind::Tool,
            agent_options: AgentOptions::default(),
        }
    }
}

impl Hub {
    /// Loads the hub in `folder`. It needs a Tokio runtime with timers and I/O.
    ///
    /// # Errors
    /// If a file does not load. The error tells of every such file.
    pub async fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let (hub, errors) = Self::load(&load::find_hub(Some(folder), Path::new(""))?).await?;
        if let Err(error) = refuse_mistakes(errors).and_then(|()| hub.0.store.prepare()) {
            hub.close().await;
            return Err(error);
        }
        hub.0.loader.lock().named_as = std::path::absolute(folder).ok();
        hub.spawn_maintenance();
        Ok(hub)
    }

    /// The hub as far as it loads, and the mistakes in the rest.
    pub(crate) async fn load(root: &Path) -> Result<(Self, Vec<Error>)> {
        Self::load_with(root, Store::new(root), None).await
    }

    async fn load_with(root: &Path, store: Store, fakes: Option<Arc<Fakes>>) -> Result<(Self, Vec<Error>)> {
        let store = Arc::new(store);
        let (services, metrics) = (Arc::new(Services::new(store.clone())), Arc::<Metrics>::default());
        let (secrets, changes) = (Arc::<Secrets>::default(), watch::Sender::new(()));
        let hub = Self(Arc::new(Core {
            connectors: Connectors::new(root.to_owned(), store.clone(), secrets.clone(), changes.clone()),
            is_long_lived: AtomicBool::new(false),
            live: ArcSwap::from_pointee(Snapshot::empty(store.clone(), metrics.clone())),
            loader: Mutex::new(Loader::new(root.to_owned(), services.clone())),
            store,
            services,
            metrics,
            secrets,
            natives: Mutex::default(),
            history: Mutex::default(),
            browser: Mutex::default(),
            fakes,
            shutdown: Shutdown::default(),
            background: TaskTracker::new(),
            changes,
        }));
        let core = hub.0.clone();
        let outcome = workers::run(move || core.first_load()).await?;
        Ok((hub, outcome.errors))
    }

    /// Calls a tool through the gate, and gives its value with the hub's secrets masked.
    /// A flow is the tool `flow__<name>`.
    ///
    /// # Errors
    /// [`Error::kind`] says whether the call failed, was refused, or waits for approval.
    pub async fn call(&self, caller: &Caller, tool: &str, args: Value) -> Result<Value> {
        self.request(Request::new(caller.clone(), tool, args)).await.map(Output::into_json)
    }

    /// Lets the calls and steps under way finish, for up to ten seconds, then cancels the rest.
    pub async fn close(&self) {
        let Shutdown { draining, stopping, work } = &self.0.shutdown;
        work.close();
        for (stage, patience) in [draining, stopping].into_iter().zip(GRACE) {
            stage.cancel();
            _ = tokio::time::timeout(patience, work.wait()).await;
        }
        self.0.connectors.close().await;
        self.0.background.close();
        _ = tokio::time::timeout(GRACE[0], self.0.background.wait()).await;
        if let Err(error) = blocking(|| self.0.store.close()) {
            tracing::warn!("the newest audit rows stay in their file for now: {error}");
        }
    }

    pub(crate) async fn request(&self, request: Request<'_>) -> Result<Output> {
        let Request { caller, tool, args, observer, cancel, key, dry_run, elicitor, kind, agent_options } = request;
        let (snapshot, Shutdown { stopping, work, .. }) = (self.snapshot_for(&caller), &self.0.shutdown);
        let in_flight = work.len();
        let _under_way = work.token();
        // A secret argument is masked in records, but not from the caller who gave it.
        let mask = self.mask_for(&caller);
        let context = Arc::new(RequestContext {
            hub: snapshot.clone(),
            caller,
            mask: mask.without_arguments(),
            observer,
            elicitor,
            dry_run,
            run: None,
        });
        let own_cancel = stopping.child_token();
        let mut call = std::pin::pin!(async {
            let gate = snapshot.gate_for(tool, &context.caller, None, &own_cancel).await;
            gate.call(
                CallSource::Outside { context, cancel: &own_cancel, key, in_flight, kind, agent_options },
                tool,
                args,
            )
            .await
        });
        let answered = match cancel {
            Some(cancel) => cancel.run_until_cancelled(&mut call).await,
            None => None,
        };
        let result = match answered {
            Some(result) => result,
            None => {
                cancel.inspect(|_| own_cancel.cancel());
                call.await
            }
        };
        result.map(|output| output.masked(&mask)).map_err(|error| mask.error(error))
    }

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

    /// With the secrets of the caller's own connections.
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

fn refuse_mistakes(errors: Vec<Error>) -> Result<()> {
    match &errors[..] {
        [] => Ok(()),
        [only] => Err(only.clone().with_kind(ErrorKind::Invalid)),
        several => {
            let listed: String = several.iter().map(|error| format!("\n\nerror: {error}")).collect();
            Err(Error::invalid(format!("the hub does not load: it has {} mistakes{listed}", several.len())))
        }
    }
}
