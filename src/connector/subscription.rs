//! Subscriptions to a server's resources. All of the hub's clients share one for each URI.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connection::RequestOptions;
use super::server::ServerId;
use super::session::ConnectorSession;
use super::status::ConnectorStatus;
use crate::value::{Map, json};

/// How long a client's own `subscribe` waits for the server, and how long unsubscribing may take.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// It is renewed whenever the connector reconnects. Dropping it unsubscribes.
pub struct ResourceSubscription {
    pub server: ServerId,
    is_active: watch::Receiver<bool>,
    _stop_on_drop: DropGuard,
}

impl ResourceSubscription {
    pub(super) fn start(
        server: ServerId,
        status: watch::Receiver<ConnectorStatus>,
        uri: String,
        stop: CancellationToken,
    ) -> Self {
        let (set_active, is_active) = watch::channel(false);
        tokio::spawn(keep_subscribed(status, uri, set_active, stop.clone()));
        Self { server, is_active, _stop_on_drop: stop.drop_guard() }
    }

    /// Waits until the server has answered, so that no later update is missed.
    pub async fn wait_until_active(&self) {
        _ = tokio::time::timeout(REQUEST_TIMEOUT, self.is_active.clone().wait_for(|is_active| *is_active)).await;
    }
}

async fn keep_subscribed(
    mut status: watch::Receiver<ConnectorStatus>,
    uri: String,
    set_active: watch::Sender<bool>,
    stop: CancellationToken,
) {
    while let Some(Some(session)) = stop.run_until_cancelled(next_usable_session(&mut status)).await {
        let until_ended = async {
            subscribe(&session, &uri, || _ = set_active.send(true)).await;
            _ = set_active.send(true);
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = until_ended => {}
            _ = session.connection.ended() => {}
            () = stop.cancelled() => unsubscribe(&session, &uri).await,
        }
    }
}

async fn next_usable_session(status: &mut watch::Receiver<ConnectorStatus>) -> Option<Arc<ConnectorSession>> {
    status.wait_for(|status| status.usable_session().is_some()).await.ok()?.session.clone()
}

/// On a stateless server the subscription lasts only as long as this future.
async fn subscribe(session: &ConnectorSession, uri: &str, on_acknowledged: impl FnOnce()) {
    if session.info.is_stateless() {
        _ = session.listen(json!({ "resourceSubscriptions": [uri] }), on_acknowledged).await;
    } else {
        _ = session.request("resources/subscribe", uri_params(uri), RequestOptions::default()).await;
    }
}

async fn unsubscribe(session: &ConnectorSession, uri: &str) {
    if !session.info.is_stateless() {
        let request = session.request("resources/unsubscribe", uri_params(uri), RequestOptions::default());
        _ = tokio::time::timeout(REQUEST_TIMEOUT, request).await;
    }
}

fn uri_params(uri: &str) -> Map {
    Map::from_iter([("uri".to_owned(), uri.into())])
}
