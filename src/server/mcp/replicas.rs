//! Passes a client's message to the replica that runs its call, and takes the messages of other replicas.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::ErrorData;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::exchange::{Exchange, ExchangeReply};
use super::handler::McpHandler;
use super::http_sessions::HttpSessions;
use super::message::{IncomingMessage, McpResult};
use super::parked::no_such_call;
use super::replica_message::ReplicaMessage;
use super::sse_sessions::SseSessions;
use crate::clock;
use crate::domain::Caller;
use crate::error::{Error, RepeatingErrorLog};
use crate::store::Store;
use crate::value::Value;

/// Behind pgbouncer there are no notifications.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const OWNER_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Replicas {
    handler: McpHandler,
    sessions: Arc<HttpSessions>,
    sse_sessions: Arc<SseSessions>,
    /// The requests that this replica has passed on.
    awaited: Mutex<HashMap<String, oneshot::Sender<McpResult<Value>>>>,
    /// Those that it answers for another.
    answering: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
}

impl Replicas {
    pub fn new(handler: McpHandler, sessions: Arc<HttpSessions>, sse_sessions: Arc<SseSessions>) -> Self {
        Self { handler, sessions, sse_sessions, awaited: Mutex::default(), answering: Mutex::default() }
    }

    fn store(&self) -> &Store {
        self.handler.hub.store()
    }

    /// Has the replica `owner` resume its parked call, and returns the result. Dropping this cancels the call.
    pub async fn resume_on(self: Arc<Self>, owner: String, caller: Caller, body: String) -> McpResult<Value> {
        let unavailable = |error: Error| ErrorData::internal_error(error.to_string(), None);
        let is_owner_alive = || self.store().replicas().map(|names| names.contains(&owner));
        if !is_owner_alive().map_err(unavailable)? {
            return Err(no_such_call());
        }
        let id = clock::random_hex(16);
        let (sender, mut result) = oneshot::channel();
        self.awaited.lock().insert(id.clone(), sender);
        let _cancel = CancelOnDrop { replicas: &self, owner: &owner, id: &id };

        let reply_to = self.store().process_name().map_err(unavailable)?.to_owned();
        let request =
            ReplicaMessage::Resume { id: id.clone(), reply_to, token_id: caller.session.clone(), caller, body };
        self.store().send_to_replica(&owner, &request).map_err(unavailable)?;
        loop {
            if let Ok(Ok(result)) = tokio::time::timeout(OWNER_CHECK_INTERVAL, &mut result).await {
                return result;
            }
            if !is_owner_alive().map_err(unavailable)? {
                return Err(ErrorData::internal_error("the replica that ran the call has stopped", None));
            }
        }
    }

    /// Never returns.
    pub async fn receive_messages(self: Arc<Self>) {
        let mut error_log = RepeatingErrorLog::default();
        loop {
            _ = tokio::time::timeout(POLL_INTERVAL, self.store().replica_message_sent()).await;
            let messages = self.store().take_replica_messages();
            error_log.record(&messages);
            for message in messages.unwrap_or_default() {
                self.receive(message).await;
            }
        }
    }

    async fn receive(self: &Arc<Self>, message: ReplicaMessage) {
        match message {
            ReplicaMessage::SessionChanged { token_id, session_id } => {
                if self.sessions.find_copy(&session_id).is_some() {
                    _ = self.sessions.load(&token_id, &session_id).await;
                }
            }
            ReplicaMessage::FromClient { session_id, body } => {
                if let Some(session) = self.sessions.find_copy(&session_id)
                    && let Ok(message) = IncomingMessage::parse(body.as_bytes())
                {
                    session.route(message);
                }
            }
            ReplicaMessage::ForSseSession { token_id, session_id, body } => {
                // One client that does not read must not delay the messages of others.
                if let Some(inbox) = self.sse_sessions.inbox(&token_id, &session_id)
                    && let Err(error) = inbox.try_send(body.into_bytes())
                {
                    tracing::warn!("a message for a client's stream is dropped: {error}");
                }
            }
            ReplicaMessage::Resume { id, reply_to, caller, token_id, body } => {
                let answer = self.clone().answer(id.clone(), reply_to, Caller { session: token_id, ..caller }, body);
                let mut answering = self.answering.lock();
                answering.retain(|_, task| !task.is_finished());
                answering.insert(id, AbortOnDropHandle::new(self.handler.hub.shutdown().work.spawn(answer)));
            }
            ReplicaMessage::ResumeResult { id, result } => {
                if let Some(sender) = self.awaited.lock().remove(&id) {
                    _ = sender.send(result);
                }
            }
            ReplicaMessage::CancelResume { id } => drop(self.answering.lock().remove(&id)),
        }
    }

    async fn answer(self: Arc<Self>, id: String, reply_to: String, caller: Caller, body: String) {
        let resume = async {
            let Ok(IncomingMessage::Call(call)) = IncomingMessage::parse(body.as_bytes()) else {
                return Err(no_such_call());
            };
            match Exchange::begin(&self.handler, Arc::new(caller), None, call, false)?.next().await {
                Some(ExchangeReply::Response(response)) => response.into_result(),
                _ => Err(ErrorData::internal_error("the call was cancelled", None)),
            }
        };
        let result = resume.await;
        if let Err(error) = self.store().send_to_replica(&reply_to, &ReplicaMessage::ResumeResult { id, result }) {
            tracing::warn!("a call's result cannot be passed to another replica: {error}");
        }
    }
}

struct CancelOnDrop<'a> {
    replicas: &'a Replicas,
    owner: &'a str,
    id: &'a str,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let was_unanswered = self.replicas.awaited.lock().remove(self.id).is_some();
        if was_unanswered {
            _ = self.replicas.store().send_to_replica(self.owner, &ReplicaMessage::CancelResume { id: self.id.into() });
        }
    }
}
