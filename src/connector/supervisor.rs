//! Keeps one server connected: starts it, notices when it stops, and reconnects with a backoff.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Connectors;
use super::api::{Api, SpecFiles};
use super::connection::RequestOptions;
use super::listing::{self, ListedKinds, Listing};
use super::server::UpstreamServer;
use super::session::ConnectorSession;
use super::status::ConnectorStatus;
use super::subscription::ResourceSubscription;
use crate::backoff::Backoff;
use crate::domain::{ApiSettings, Connector, Layout, Scope, Transport};
use crate::error::{Error, Result};
use crate::value::{Map, Value};

/// This is long enough for `npx` to fetch a package.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A server that stayed up this long is restarted with the initial backoff.
const BACKOFF_RESET_UPTIME: Duration = Duration::from_secs(10);
/// How long after a server's start a listing of tools still waits for it.
const FIRST_LISTING_TIMEOUT: Duration = Duration::from_secs(3);
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(5);

/// Dropping it stops the server.
pub struct Supervisor {
    task: Arc<SupervisorTask>,
    scope: Scope,
    started_at: OnceLock<Instant>,
    last_checked: Mutex<Instant>,
    subscriptions: Mutex<HashMap<String, Weak<ResourceSubscription>>>,
    _stop_on_drop: DropGuard,
}

impl Supervisor {
    pub(super) fn new(connectors: Arc<Connectors>, connector: &Connector, transport: Transport) -> Arc<Self> {
        let stop = connectors.closing.child_token();
        let task = SupervisorTask {
            server: UpstreamServer::new(connectors, &connector.name, transport),
            kinds: listed_kinds(connector),
            status: watch::Sender::default(),
            retry_now: Notify::new(),
            stop: stop.clone(),
        };
        Arc::new(Self {
            task: Arc::new(task),
            scope: connector.placeholder.scope.clone(),
            started_at: OnceLock::new(),
            last_checked: Mutex::new(Instant::now()),
            subscriptions: Mutex::default(),
            _stop_on_drop: stop.drop_guard(),
        })
    }

    pub(super) fn server(&self) -> &UpstreamServer {
        &self.task.server
    }

    /// Whether `connector` can reuse this supervisor.
    pub(super) fn serves(&self, connector: &Connector) -> bool {
        self.server().name == connector.name
            && self.scope == connector.placeholder.scope
            && self.task.kinds == listed_kinds(connector)
            && connector.transport.as_ref() == Some(&self.server().transport)
    }

    pub fn status(&self) -> ConnectorStatus {
        self.task.status.borrow().clone()
    }

    /// Whether the server has neither listed its tools nor failed yet.
    pub fn is_on_first_attempt(&self) -> bool {
        let status = self.task.status.borrow();
        status.listing.is_none() && status.api.is_none() && !status.is_down
    }

    /// Starts the server unless it has been started, and returns the time of its first start.
    pub fn start(&self) -> Instant {
        *self.started_at.get_or_init(|| {
            let task = self.task.clone();
            self.server().connectors.tasks.spawn(async move { task.run().await });
            Instant::now()
        })
    }

    /// Starts the server, and waits until it is up or has failed.
    pub async fn wait_until_ready(&self) -> ConnectorStatus {
        self.start();
        let mut changes = self.task.status.subscribe();
        changes.wait_for(ConnectorStatus::is_settled).await.map(|status| status.clone()).unwrap_or_default()
    }

    /// Like `wait_until_ready`, but it waits only during the server's first seconds.
    pub async fn wait_briefly(&self) {
        _ = timeout_at(self.start() + FIRST_LISTING_TIMEOUT, self.wait_until_ready()).await;
    }

    /// Asks the server whether it is there. If it is down, this tries to connect now.
    pub async fn check(&self) -> Result<()> {
        *self.last_checked.lock() = Instant::now();
        let timed_out = |_| Error::failed(format!("it did not answer in {} s", CHECK_TIMEOUT.as_secs()));
        timeout(CHECK_TIMEOUT, self.probe())
            .await
            .map_err(timed_out)?
            .map_err(|error| self.server().mask().error(error))
    }

    async fn probe(&self) -> Result<()> {
        let mut changes = self.task.status.subscribe();
        if self.status().is_down {
            self.task.retry_now.notify_waiters();
            _ = timeout(CHECK_TIMEOUT / 2, changes.changed()).await;
        }
        if self.wait_until_ready().await.api.is_some() {
            return Ok(());
        }
        let session = self.session().await?;
        let method = if session.info.is_stateless() { "server/discover" } else { "ping" };
        match session.request(method, Map::new(), RequestOptions::default()).await {
            Err(failure) if failure.rpc_error().is_none() => Err(failure.to_error()),
            _ => Ok(()),
        }
    }

    /// A server without a session or a stream is otherwise found to be gone only by a call.
    pub fn check_in_background(self: &Arc<Self>) {
        let is_remote = matches!(self.server().transport, Transport::Remote { .. });
        let mut last_checked = self.last_checked.lock();
        if is_remote && last_checked.elapsed() > CHECK_INTERVAL && self.status().session.is_some() {
            *last_checked = Instant::now();
            let supervisor = self.clone();
            tokio::spawn(async move { supervisor.check().await });
        }
    }

    pub(super) async fn session(&self) -> Result<Arc<ConnectorSession>> {
        if let Some(session) = self.task.status.borrow().usable_session() {
            return Ok(session.clone());
        }
        let status = Box::pin(self.wait_until_ready()).await;
        status.session.clone().ok_or_else(|| status.unavailable_error(&self.server().name))
    }

    /// Updates arrive as a [`ServerNotice`](super::ServerNotice) for as long as the subscription is kept.
    pub fn subscribe(&self, uri: &str) -> Arc<ResourceSubscription> {
        let mut subscriptions = self.subscriptions.lock();
        if let Some(existing) = subscriptions.get(uri).and_then(Weak::upgrade) {
            return existing;
        }
        subscriptions.retain(|_, subscription| subscription.strong_count() > 0);
        let status = self.task.status.subscribe();
        let subscription = Arc::new(ResourceSubscription::start(
            self.server().id,
            status,
            uri.to_owned(),
            self.task.stop.child_token(),
        ));
        subscriptions.insert(uri.to_owned(), Arc::downgrade(&subscription));
        subscription
    }

    /// Forwards a `completion/complete`, and returns the masked result if the server has one.
    pub async fn complete(&self, params: Map) -> Option<Value> {
        let session = self.status().session?;
        let request = session.request("completion/complete", params, RequestOptions::default());
        let result = timeout(COMPLETION_TIMEOUT, request).await.ok()?.ok()?;
        Some(self.server().mask().value(result))
    }
}

fn listed_kinds(connector: &Connector) -> ListedKinds {
    ListedKinds { prompts: connector.relays_prompts, resources: connector.relays_resources }
}

/// The part of a supervisor that its background task shares. The task must not keep the supervisor itself alive.
struct SupervisorTask {
    server: UpstreamServer,
    kinds: ListedKinds,
    status: watch::Sender<ConnectorStatus>,
    /// Ends the backoff after a failure.
    retry_now: Notify,
    stop: CancellationToken,
}

impl SupervisorTask {
    async fn run(&self) {
        match &self.server.transport {
            Transport::OpenApi(settings) => self.stop.run_until_cancelled(self.follow_spec(settings)).await,
            _ => self.stop.run_until_cancelled(self.reconnect_forever()).await,
        };
        self.update_status(|status| *status = ConnectorStatus { is_down: true, ..ConnectorStatus::default() });
    }

    /// Reads a spec's files again whenever they change. If they no longer load, the last good version stays.
    async fn follow_spec(&self, settings: &Arc<ApiSettings>) {
        let name = &self.server.name;
        let mut backoff = Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF);
        loop {
            let layout = Layout { root: self.server.connectors.root.lock().clone(), ..Layout::default() };
            let loaded = within_startup_timeout(async { Ok(Api::load(name, settings, &layout).await) }).await;
            let (api, files) = loaded.unwrap_or_else(|error| (Err(error), SpecFiles::default()));
            match api.and_then(|api| api.url_error.clone().map_or(Ok(api), Err)) {
                Ok(api) => self.publish_api(api),
                Err(error) if self.status.borrow().api.is_some() => {
                    tracing::warn!("the connector \"{name}\" keeps its last good spec: {error}");
                }
                Err(error) => self.record_failure(error, true),
            }
            if files.is_empty() && self.status.borrow().api.is_none() {
                _ = timeout(backoff.next_delay(), self.retry_now.notified()).await;
            } else {
                files.changed().await;
            }
        }
    }

    fn publish_api(&self, api: Api) {
        if let Some(first) = api.warnings.first() {
            let more = if api.warnings.len() > 1 { "; `hubrun check` has more" } else { "" };
            tracing::warn!("the connector \"{}\": {}{more}", self.server.name, first.message());
        }
        self.update_status(|status| {
            *status = ConnectorStatus { api: Some(Arc::new(api)), ..ConnectorStatus::default() }
        });
    }

    async fn reconnect_forever(&self) {
        let mut backoff = Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF);
        loop {
            let attempt_started = Instant::now();
            let (error, is_down) = match within_startup_timeout(self.connect()).await {
                Ok((session, listing)) => (self.serve(&session, listing).await, false),
                Err(error) => (error, true),
            };
            // A connection that ends because the hub is closing has not failed.
            if self.server.connectors.closing.is_cancelled() {
                return;
            }
            self.record_failure(error, is_down);
            if attempt_started.elapsed() > BACKOFF_RESET_UPTIME && !is_down {
                backoff.reset();
            }
            _ = timeout(backoff.next_delay(), self.retry_now.notified()).await;
        }
    }

    async fn connect(&self) -> Result<(Arc<ConnectorSession>, Listing)> {
        let session = ConnectorSession::open(&self.server).await?;
        let listing = listing::read(&self.server, &session, self.kinds).await?;
        Ok((session, listing))
    }

    /// Keeps the listing current until the session ends, and returns the reason why it ended.
    async fn serve(&self, session: &Arc<ConnectorSession>, listing: Listing) -> Error {
        self.publish(session, listing);
        tokio::select! {
            biased;
            reason = session.connection.ended() => reason,
            reason = session.listen_for_list_changes() => reason,
            reason = self.follow_list_changes(session) => reason,
        }
    }

    async fn follow_list_changes(&self, session: &Arc<ConnectorSession>) -> Error {
        loop {
            session.connection.inbox().lists_changed.notified().await;
            match within_startup_timeout(listing::read(&self.server, session, self.kinds)).await {
                Ok(listing) => self.publish(session, listing),
                Err(error) => return error,
            }
        }
    }

    /// A warning is logged only once for as long as it applies.
    fn publish(&self, session: &Arc<ConnectorSession>, listing: Listing) {
        let previous = self.status.borrow().listing.clone().unwrap_or_default();
        for warning in listing.warnings.iter().filter(|warning| !previous.warnings.contains(warning)) {
            tracing::warn!("the connector \"{}\": {}", self.server.name, self.server.mask().text(warning));
        }
        self.update_status(|status| {
            status.session = Some(session.clone());
            status.listing = Some(Arc::new(listing));
            status.is_down = false;
        });
    }

    /// `is_down` is true if connecting failed, and false if a working session ended.
    fn record_failure(&self, error: Error, is_down: bool) {
        let error = self.server.mask().error(error);
        if self.status.borrow().last_error.as_ref() != Some(&error) {
            let consequence = if is_down { "is unavailable, and will be retried" } else { "is being connected again" };
            tracing::warn!("the connector \"{}\" {consequence}: {error}", self.server.name);
        }
        self.update_status(|status| {
            if is_down {
                status.listing = None;
            }
            status.session = None;
            status.is_down = is_down;
            status.last_error = Some(error);
        });
    }

    /// The generation increases before anyone can see the new status, so whoever waited for it finds the new tools.
    fn update_status(&self, change: impl FnOnce(&mut ConnectorStatus)) {
        let connectors = &self.server.connectors;
        self.status.send_modify(|status| {
            change(status);
            connectors.generation.fetch_add(1, Ordering::Release);
        });
        connectors.changes.send_replace(());
    }
}

async fn within_startup_timeout<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let timed_out = |_| Error::failed(format!("it did not answer in {} s", STARTUP_TIMEOUT.as_secs()));
    timeout(STARTUP_TIMEOUT, work).await.map_err(timed_out)?
}
