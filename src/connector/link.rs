//! Keeps one server connected: starts it, notices its end, and tries again.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::session::{Session, unauthorized};
use super::tools::{self, Remote};
use super::{Connectors, oauth};
use crate::backoff::Backoff;
use crate::domain::{Connector, Scope, Transport};
use crate::error::{Error, Result};

/// Long enough for `npx` to fetch a package.
const STARTING_TAKES_AT_MOST: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A server that stayed up this long starts again with the first backoff.
const STEADY_AFTER: Duration = Duration::from_secs(10);
const FIRST_LISTING_WAITS: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Status {
    pub(super) session: Option<Arc<Session>>,
    /// They are kept while it starts again, and forgotten once that fails.
    pub(super) tools: Option<Arc<Vec<Remote>>>,
    /// Its last try failed, so calls do not wait for it.
    is_down: bool,
    pub last_error: Option<Error>,
}

impl Status {
    pub fn state(&self) -> &'static str {
        match (&self.session, self.is_down) {
            (Some(_), _) => "up",
            (None, true) => "down",
            (None, false) => "starting",
        }
    }

    pub fn revision(&self) -> Option<String> {
        Some(self.session.as_ref()?.peer.peer_info()?.protocol_version.to_string())
    }

    /// Why it has no tools.
    pub(super) fn unavailable_error(&self, name: &str) -> Error {
        match self.last_error.clone().filter(|_| self.is_down) {
            Some(error) => {
                error.with_kind(crate::error::ErrorKind::Failed).about(format_args!("the connector \"{name}\" is down"))
            }
            None => Error::failed(format!("the connector \"{name}\" has not started yet")),
        }
    }
}

/// Dropping it ends the server.
pub struct Supervisor {
    pub(super) server: Arc<Server>,
    scope: Scope,
    started: OnceLock<Instant>,
    _stops: DropGuard,
}

pub(super) struct Server {
    pub name: String,
    pub transport: Transport,
    pub all: Arc<Connectors>,
    status: watch::Sender<Status>,
    stop: CancellationToken,
}

impl Supervisor {
    pub(super) fn new(all: Arc<Connectors>, connector: &Connector, transport: Transport) -> Arc<Self> {
        let server = Server::new(all, &connector.name, transport);
        let stop = server.stop.clone();
        Arc::new(Self {
            server: Arc::new(server),
            scope: connector.placeholder.scope.clone(),
            started: OnceLock::new(),
            _stops: stop.drop_guard(),
        })
    }

    pub(super) fn serves(&self, connector: &Connector) -> bool {
        (&self.server.name, &self.scope, Some(&self.server.transport))
            == (&connector.name, &connector.placeholder.scope, connector.transport.as_ref())
    }

    pub fn status(&self) -> Status {
        self.server.status.borrow().clone()
    }

    /// It has neither listed its tools nor failed yet.
    pub fn is_first_starting(&self) -> bool {
        let status = self.server.status.borrow();
        status.tools.is_none() && !status.is_down
    }

    /// Gives the time at which it was first started.
    pub fn start(&self) -> Instant {
        *self.started.get_or_init(|| {
            let server = self.server.clone();
            self.server.all.tasks.spawn(async move {
                server.stop.run_until_cancelled(server.supervise()).await;
                server.update(|status| *status = Status { is_down: true, ..Status::default() });
            });
            Instant::now()
        })
    }

    /// Starts it, and waits until it is up or has failed.
    pub async fn wait_until_ready(&self) -> Status {
        self.start();
        let mut changes = self.server.status.subscribe();
        let is_settled =
            |status: &Status| status.is_down || status.session.as_ref().is_some_and(|session| session.is_usable());
        changes.wait_for(is_settled).await.map(|status| status.clone()).unwrap_or_default()
    }

    /// The same, but only during its first seconds.
    pub async fn wait_briefly(&self) {
        _ = timeout_at(self.start() + FIRST_LISTING_WAITS, self.wait_until_ready()).await;
    }

    pub(super) async fn session(&self) -> Result<Arc<Session>> {
        let status = self.wait_until_ready().await;
        status.session.clone().ok_or_else(|| status.unavailable_error(&self.server.name))
    }
}

impl Server {
    pub fn new(all: Arc<Connectors>, name: &str, transport: Transport) -> Self {
        Self {
            name: name.to_owned(),
            transport,
            stop: all.closing.child_token(),
            all,
            status: watch::Sender::default(),
        }
    }

    /// Why the server refused a request. What it asked for is noted, so that the next sign-in asks for that too.
    pub fn challenged(&self, challenge: &str) -> Error {
        let Transport::Remote { url, access, .. } = &self.transport else { return unauthorized() };
        oauth::note_challenge(&self.all.store, url, access, challenge);
        unauthorized().hint(oauth::how_to_sign_in(self, access))
    }

    /// The generation moves before anyone can see the new status, so whoever waited for it finds the new tools.
    fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_modify(|status| {
            change(status);
            self.all.generation.fetch_add(1, Ordering::Release);
        });
        self.all.changes.send_replace(());
    }

    async fn supervise(&self) {
        let mut backoff = Backoff::new(FIRST_BACKOFF, LONGEST_BACKOFF);
        let mut refused_token = None;
        loop {
            let connect = async {
                let session = Session::open(self, refused_token.take()).await?;
                let tools = tools::list(self, &session).await?;
                Ok((session, tools))
            };
            let silent = || Err(Error::failed(format!("it did not answer in {} s", STARTING_TAKES_AT_MOST.as_secs())));
            let began = Instant::now();
            match timeout(STARTING_TAKES_AT_MOST, connect).await.unwrap_or_else(|_| silent()) {
                Ok((session, tools)) => {
                    let ending = self.follow(&session, tools).await;
                    refused_token = session.refused_token();
                    self.note(ending, false);
                }
                Err(error) => self.note(error, true),
            }
            if began.elapsed() > STEADY_AFTER && !self.status.borrow().is_down {
                backoff.reset();
            }
            let delay = backoff.next_delay();
            // An expired token is routine, and calls are waiting.
            tokio::time::sleep(if refused_token.is_some() { Duration::ZERO } else { delay }).await;
        }
    }

    /// Keeps the tools current until the session ends, and says why it did.
    async fn follow(&self, session: &Arc<Session>, mut tools: Vec<Remote>) -> Error {
        loop {
            self.update(|status| {
                (status.session, status.tools, status.is_down) = (Some(session.clone()), Some(tools.into()), false)
            });
            let relisted = async {
                session.list_changed().await;
                tools::list(self, session).await
            };
            tools = tokio::select! {
                ending = session.ended() => return ending,
                listed = relisted => match listed {
                    Ok(tools) => tools,
                    Err(error) => return error,
                },
            };
        }
    }

    fn note(&self, error: Error, is_down: bool) {
        let error = self.all.mask(&self.transport).error(error);
        if self.status.borrow().last_error.as_ref() != Some(&error) {
            let next = if is_down { "is left out, and will be tried again" } else { "is being connected again" };
            tracing::warn!("the connector \"{}\" {next}: {error}", self.name);
        }
        self.update(|status| {
            *status = Status {
                session: None,
                tools: status.tools.take().filter(|_| !is_down),
                is_down,
                last_error: Some(error),
            };
        });
    }
}
