//! A connection whose handshake has succeeded, and what differs between the protocol versions.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::connection::{Connection, RequestOptions};
use super::errors::RequestError;
use super::handshake::{self, ServerInfo};
use super::inbox::Response;
use super::server::UpstreamServer;
use crate::domain::LogLevel;
use crate::error::{Error, Result};
use crate::value::{Map, Value, json};

/// How long a request that the hub makes for its own sake may take.
const SIDE_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct ConnectorSession {
    pub connection: Connection,
    pub info: ServerInfo,
    /// The lowest level that has been set with `logging/setLevel`.
    log_level: Mutex<Option<LogLevel>>,
}

impl ConnectorSession {
    pub async fn open(server: &UpstreamServer) -> Result<Arc<Self>> {
        let (connection, mut info) = handshake::connect(server).await?;
        info.instructions = info.instructions.map(|text| server.mask().text(&text).into_owned());
        Ok(Arc::new(Self { connection, info, log_level: Mutex::default() }))
    }

    pub fn offers(&self, capability: &str) -> bool {
        !self.info.capabilities[capability].is_null()
    }

    /// Sends a request. A failure that is the session's fault ends the session, so that the next call gets a new one.
    pub async fn request(&self, method: &str, params: Map, options: RequestOptions<'_>) -> Response {
        let failure = match self.send(method, params, options).await {
            Ok(result) => return Ok(result),
            Err(failure) => Box::pin(self.diagnose(failure)).await,
        };
        if let RequestError::NotDelivered(reason) = &failure {
            self.connection.invalidate(reason.clone());
        }
        Err(failure)
    }

    async fn send(&self, method: &str, mut params: Map, options: RequestOptions<'_>) -> Response {
        let is_stateless = self.info.is_stateless();
        if is_stateless {
            let mut meta = handshake::stateless_meta();
            if let Some(Value::Object(own_meta)) = params.shift_remove("_meta") {
                meta.extend(own_meta);
            }
            params.insert("_meta".into(), meta.into());
        }
        // A stateless HTTP request is cancelled by closing its stream.
        let notify_if_cancelled = !(is_stateless && self.connection.transport().is_streamable_http());
        self.connection.request(method, params, RequestOptions { notify_if_cancelled, ..options }).await
    }

    /// Works out whether the server has forgotten the session. The protocol has it answer 404, but servers use any
    /// status, or a JSON-RPC error. A ping shows whether the request or the session is at fault.
    async fn diagnose(&self, failure: RequestError) -> RequestError {
        let is_suspect = match &failure {
            RequestError::Status(..) => true,
            RequestError::Rpc(error) => error["message"].to_string().to_lowercase().contains("session"),
            _ => false,
        };
        if !is_suspect || !self.connection.transport().has_session_id() || self.answers_ping().await {
            return failure;
        }
        let reason = failure.to_error().about("the server has ended the session");
        if matches!(failure, RequestError::Status(status, _) if status.is_server_error()) {
            // The server may have died while it ran the request.
            self.connection.invalidate(reason);
            return failure;
        }
        RequestError::NotDelivered(reason)
    }

    /// A server that is only slow counts as answering.
    async fn answers_ping(&self) -> bool {
        match timeout(SIDE_REQUEST_TIMEOUT, self.send("ping", Map::new(), RequestOptions::default())).await {
            Ok(Err(failure)) => failure.is_method_not_found() || matches!(failure, RequestError::Failed(_)),
            Ok(Ok(_)) | Err(_) => true,
        }
    }

    /// Asks for log messages from `level` up, in the `_meta` of a request or for the whole session. Other clients
    /// share the session, so its level is never raised, nor set above `info`.
    pub async fn request_logs(&self, level: LogLevel, meta: &mut Map) {
        if self.info.is_stateless() {
            meta.insert("io.modelcontextprotocol/logLevel".into(), json!(level));
            return;
        }
        let level = level.min(LogLevel::Info);
        if self.offers("logging") && self.log_level.lock().is_none_or(|current| level < current) {
            let params = Map::from_iter([("level".to_owned(), json!(level))]);
            _ = timeout(SIDE_REQUEST_TIMEOUT, self.send("logging/setLevel", params, RequestOptions::default())).await;
            *self.log_level.lock() = Some(level);
        }
    }

    /// A stateless server reports changes to its lists only to a subscriber. This returns if the subscription breaks,
    /// and never returns if there is none.
    pub async fn listen_for_list_changes(&self) -> Error {
        let mut filter = Map::new();
        for list in ["tools", "prompts", "resources"] {
            if self.info.capabilities[list]["listChanged"] == true {
                filter.insert(format!("{list}ListChanged"), true.into());
            }
        }
        if self.info.is_stateless() && !filter.is_empty() {
            let mut was_acknowledged = false;
            let on_acknowledged = || {
                was_acknowledged = true;
                // The lists may have changed since they were first read.
                self.connection.inbox().lists_changed.notify_one();
            };
            let result = self.listen(filter.into(), on_acknowledged).await;
            if was_acknowledged {
                return result
                    .map_or_else(|failure| failure.to_error(), |_| Error::failed("it ended the subscription"));
            }
        }
        std::future::pending().await
    }

    /// Opens a `subscriptions/listen` stream, and returns when it ends.
    pub async fn listen(&self, filter: Value, on_acknowledged: impl FnOnce()) -> Response {
        let (sender, acknowledged) = oneshot::channel();
        let params = Map::from_iter([("notifications".to_owned(), filter)]);
        let options = RequestOptions { acknowledged: Some(sender), ..RequestOptions::default() };
        let report = async {
            if acknowledged.await.is_ok() {
                on_acknowledged();
            }
        };
        let (response, ()) = tokio::join!(self.send("subscriptions/listen", params, options), report);
        response
    }
}
