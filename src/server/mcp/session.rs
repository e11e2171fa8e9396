//! One client's declared features, running calls and unanswered requests.
//!
//! A stdio or HTTP+SSE connection has one [`ServerSession`], and so does an HTTP session of a 2025 protocol version.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::changes::SubscribedUris;
use super::message::{CallRequest, ClientCapabilities, IncomingMessage};
use crate::domain::LogLevel;
use crate::value::Value;

#[derive(Default)]
pub struct ServerSession {
    state: Mutex<SessionState>,
    pub subscribed: SubscribedUris,
    /// Signals that another replica has changed `subscribed`.
    pub subscriptions_replaced: Notify,
}

#[derive(Default)]
struct SessionState {
    features: Option<ClientFeatures>,
    /// The running calls, so that the client can cancel them.
    calls: HashMap<RequestId, CancellationToken>,
    /// The requests to the client that wait for its response.
    requests: HashMap<RequestId, oneshot::Sender<Option<Value>>>,
}

/// What a client can be sent during a call.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ClientFeatures {
    pub supports_forms: bool,
    /// The lowest level of log message that it has asked for.
    pub log_level: Option<LogLevel>,
}

/// What is left to do with a message.
#[expect(clippy::large_enum_variant, reason = "nearly every message is a call, so a box would only add an allocation")]
pub enum Routed {
    Call(CallRequest),
    /// rmcp answers every request that is not a call.
    ToRmcp,
    Handled,
}

/// The parameters that the session reads from `initialize`, `logging/setLevel` and `notifications/cancelled`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SessionParams {
    capabilities: ClientCapabilities,
    level: Option<String>,
    request_id: Option<RequestId>,
}

impl ServerSession {
    /// Applies a message to the session at once, so that the next message sees its effect.
    pub fn route(&self, message: IncomingMessage) -> Routed {
        match message {
            IncomingMessage::Call(call) => Routed::Call(call),
            IncomingMessage::Response { id, result } => {
                if let Some(sender) = self.state.lock().requests.remove(&id) {
                    _ = sender.send(result);
                }
                Routed::Handled
            }
            IncomingMessage::Other { method, params, .. } => self.record(&method, params),
        }
    }

    /// Records what a handshake, a log level or a cancellation means for calls, which rmcp does not see.
    fn record(&self, method: &str, params: &str) -> Routed {
        let params: SessionParams = serde_json::from_str(params).unwrap_or_default();
        let mut state = self.state.lock();
        match method {
            "initialize" => {
                let supports_forms = params.capabilities.supports_forms();
                state.features = Some(ClientFeatures { supports_forms, log_level: None });
            }
            "logging/setLevel" if let Some(features) = &mut state.features => {
                features.log_level = params.level.as_deref().and_then(LogLevel::parse);
            }
            "notifications/cancelled" if let Some(call) = params.request_id.and_then(|id| state.calls.get(&id)) => {
                call.cancel();
                return Routed::Handled;
            }
            _ => {}
        }
        Routed::ToRmcp
    }

    /// Returns `None` before `initialize`.
    pub fn features(&self) -> Option<ClientFeatures> {
        self.state.lock().features
    }

    /// Takes over what the client has set through other replicas.
    pub fn replace_settings(&self, features: ClientFeatures, uris: &BTreeSet<String>) {
        self.state.lock().features = Some(features);
        let mut subscribed = self.subscribed.lock();
        if !subscribed.keys().eq(uris) {
            let mut previous = std::mem::take(&mut *subscribed);
            subscribed.extend(uris.iter().map(|uri| (uri.clone(), previous.remove(uri).flatten())));
            self.subscriptions_replaced.notify_one();
        }
    }

    pub fn begin_call(&self, id: RequestId, cancel: CancellationToken) {
        self.state.lock().calls.insert(id, cancel);
    }

    pub fn end_call(&self, id: &RequestId) {
        self.state.lock().calls.remove(id);
    }

    /// Registers a request to the client. The receiver gets its result, or `None` if the client sends an error.
    pub fn begin_request(&self, id: RequestId) -> oneshot::Receiver<Option<Value>> {
        let (sender, receiver) = oneshot::channel();
        self.state.lock().requests.insert(id, sender);
        receiver
    }

    /// Forgets a request to the client, and returns whether it was still unanswered.
    pub fn end_request(&self, id: &RequestId) -> bool {
        self.state.lock().requests.remove(id).is_some()
    }

    /// Fails every unanswered request, for when the client can send nothing more.
    pub fn abandon_requests(&self) {
        self.state.lock().requests.clear();
    }

    pub fn cancel_calls(&self) {
        for call in self.state.lock().calls.values() {
            call.cancel();
        }
    }
}
