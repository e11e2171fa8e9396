//! The lifetime of one connection to a server, from its handshake until it closes.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rmcp::service::ClientCacheConfig;
use rmcp::{Peer, RoleClient};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::handshake::{self, OpenConnection, RunningClient};
use super::listener::ServerListener;
use super::server::UpstreamServer;
use super::stdio::ServerProcess;
use crate::error::{Error, ErrorKind, Result};

/// How long a connection has to close cleanly.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Dropping it closes the connection, and stops the process of a stdio server.
pub(super) struct ConnectorSession {
    pub peer: Peer<RoleClient>,
    pub listener: ServerListener,
    /// The OAuth access token that the session was opened with.
    access_token: Option<String>,
    end: Arc<EndSignal>,
    _close_on_drop: DropGuard,
}

/// Signals that a session has ended. The first reason wins.
#[derive(Default)]
struct EndSignal {
    reason: OnceLock<Error>,
    ended: CancellationToken,
}

impl EndSignal {
    fn set(&self, reason: Error) {
        self.reason.get_or_init(|| reason);
        self.ended.cancel();
    }
}

impl ConnectorSession {
    /// `rejected_token` is an OAuth access token that the server no longer accepts.
    pub async fn open(server: &UpstreamServer, rejected_token: Option<String>) -> Result<Arc<Self>> {
        let OpenConnection { client, process, access_token } = handshake::connect(server, rejected_token).await?;
        let peer = client.peer().clone();
        let listener = client.service().clone();
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;

        let end = Arc::new(EndSignal::default());
        let close = server.connectors.closing.child_token();
        let _close_on_drop = close.clone().drop_guard();
        server.connectors.tasks.spawn(run_connection(client, process, close, end.clone()));
        Ok(Arc::new(Self { peer, listener, access_token, end, _close_on_drop }))
    }

    pub fn is_usable(&self) -> bool {
        !self.end.ended.is_cancelled() && !self.peer.is_transport_closed()
    }

    /// Makes the supervisor open a new session. Calls in progress keep this one.
    pub fn invalidate(&self, reason: Error) {
        self.end.set(reason);
    }

    /// Waits until the session has ended, and returns the reason.
    pub async fn ended(&self) -> Error {
        self.end.ended.cancelled().await;
        self.end.reason.get().cloned().unwrap_or_else(connection_closed)
    }

    /// Returns the access token, if the session ended because the server rejected it.
    pub fn rejected_token(&self) -> Option<String> {
        let was_denied = self.end.reason.get().is_some_and(|reason| reason.kind() == ErrorKind::Denied);
        if was_denied { self.access_token.clone() } else { None }
    }
}

/// Waits until either side ends the connection, then shuts it down and sets `end`.
async fn run_connection(
    client: RunningClient,
    mut process: Option<ServerProcess>,
    close: CancellationToken,
    end: Arc<EndSignal>,
) {
    let subscription = client.service().clone().subscribe_to_tool_changes(client.peer().clone());
    let disconnect = client.cancellation_token();
    let mut disconnected = Box::pin(client.waiting());
    let process_exited = async {
        match &mut process {
            Some(process) => process.exited().await,
            None => std::future::pending().await,
        }
    };
    let is_disconnected = tokio::select! {
        _ = &mut disconnected => true,
        () = process_exited => false,
        () = close.cancelled() => false,
        () = subscription => false,
    };
    disconnect.cancel();
    if !is_disconnected {
        _ = tokio::time::timeout(CLOSE_TIMEOUT, disconnected).await;
    }
    let reason = match process {
        Some(process) => process.stop().await,
        None => connection_closed(),
    };
    end.set(reason);
}

fn connection_closed() -> Error {
    Error::failed("the connection closed")
}
