//! Keeps one server connected: starts it, notices when it stops, and reconnects with a backoff.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Connectors;
use super::server::UpstreamServer;
use super::session::ConnectorSession;
use super::status::ConnectorStatus;
use super::tool_list::{RemoteTool, list_tools};
use crate::backoff::Backoff;
use crate::domain::{Connector, Scope, Transport};
use crate::error::{Error, Result};

/// This is long enough for `npx` to fetch a package.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A server that stayed up this long is restarted with the initial backoff.
const BACKOFF_RESET_UPTIME: Duration = Duration::from_secs(10);
/// How long after a server's start a listing of tools still waits for it.
const FIRST_LISTING_TIMEOUT: Duration = Duration::from_secs(3);

/// Dropping it stops the server.
pub struct Supervisor {
    task: Arc<SupervisorTask>,
    scope: Scope,
    started_at: OnceLock<Instant>,
    _stop_on_drop: DropGuard,
}

impl Supervisor {
    pub(super) fn new(connectors: Arc<Connectors>, connector: &Connector, transport: Transport) -> Arc<Self> {
        let stop = connectors.closing.child_token();
        let task = SupervisorTask {
            server: UpstreamServer::new(connectors, &connector.name, transport),
            status: watch::Sender::default(),
            stop: stop.clone(),
        };
        Arc::new(Self {
            task: Arc::new(task),
            scope: connector.placeholder.scope.clone(),
            started_at: OnceLock::new(),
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
            && connector.transport.as_ref() == Some(&self.server().transport)
    }

    pub fn status(&self) -> ConnectorStatus {
        self.task.status.borrow().clone()
    }

    /// Whether the server has neither listed its tools nor failed yet.
    pub fn is_on_first_attempt(&self) -> bool {
        let status = self.task.status.borrow();
        status.tools.is_none() && !status.is_down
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

    pub(super) async fn session(&self) -> Result<Arc<ConnectorSession>> {
        let status = self.wait_until_ready().await;
        status.session.clone().ok_or_else(|| status.unavailable_error(&self.server().name))
    }
}

/// The part of a supervisor that its background task shares. The task must not keep the supervisor itself alive.
struct SupervisorTask {
    server: UpstreamServer,
    status: watch::Sender<ConnectorStatus>,
    stop: CancellationToken,
}

impl SupervisorTask {
    async fn run(&self) {
        self.stop.run_until_cancelled(self.reconnect_forever()).await;
        self.update_status(|status| *status = ConnectorStatus { is_down: true, ..ConnectorStatus::default() });
    }

    async fn reconnect_forever(&self) {
        let mut backoff = Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF);
        let mut rejected_token = None;
        loop {
            let attempt_started = Instant::now();
            match self.connect(rejected_token.take()).await {
                Ok((session, tools)) => {
                    let reason = self.track_tools(&session, tools).await;
                    rejected_token = session.rejected_token();
                    self.record_failure(reason, false);
                }
                Err(error) => self.record_failure(error, true),
            }
            if attempt_started.elapsed() > BACKOFF_RESET_UPTIME && !self.status.borrow().is_down {
                backoff.reset();
            }
            let delay = backoff.next_delay();
            // An expired token is routine, and calls are waiting.
            tokio::time::sleep(if rejected_token.is_some() { Duration::ZERO } else { delay }).await;
        }
    }

    async fn connect(&self, rejected_token: Option<String>) -> Result<(Arc<ConnectorSession>, Vec<RemoteTool>)> {
        let open_and_list = async {
            let session = ConnectorSession::open(&self.server, rejected_token).await?;
            let tools = list_tools(&self.server, &session).await?;
            Ok((session, tools))
        };
        match timeout(STARTUP_TIMEOUT, open_and_list).await {
            Ok(result) => result,
            Err(_) => Err(Error::failed(format!("it did not answer in {} s", STARTUP_TIMEOUT.as_secs()))),
        }
    }

    /// Keeps the list of tools current until the session ends, and returns the reason why it ended.
    async fn track_tools(&self, session: &Arc<ConnectorSession>, mut tools: Vec<RemoteTool>) -> Error {
        loop {
            self.update_status(|status| {
                status.session = Some(session.clone());
                status.tools = Some(Arc::new(tools));
                status.is_down = false;
            });
            let next_list = async {
                session.listener.tools_changed().await;
                list_tools(&self.server, session).await
            };
            tools = tokio::select! {
                reason = session.ended() => return reason,
                listed = next_list => match listed {
                    Ok(tools) => tools,
                    Err(error) => return error,
                },
            };
        }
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
                status.tools = None;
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
