//! What one client has declared and has under way: a stdio connection, or an HTTP session of a 2025 revision.

use std::collections::HashMap;

use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde::Deserialize;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::message::{CallRequest, ClientCapabilities, IncomingMessage};
use crate::value::Value;

#[derive(Default)]
pub struct ServerSession(Mutex<State>);

#[derive(Default)]
struct State {
    declared: Option<ClientFeatures>,
    calls: HashMap<RequestId, CancellationToken>,
    /// The requests to the client that wait for its response.
    requests: HashMap<RequestId, oneshot::Sender<Option<Value>>>,
}

/// What a client can be sent during a call.
#[derive(Clone, Copy, Default)]
pub struct ClientFeatures {
    pub supports_forms: bool,
    pub wants_log: bool,
}

/// What is left to do with a message.
pub enum Routed {
    Call(CallRequest),
    /// rmcp answers every request that is no call.
    ToRmcp,
    Handled,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Noted {
    capabilities: ClientCapabilities,
    level: Option<String>,
    request_id: Option<RequestId>,
}

/// A script's log lines have the level `info`.
pub fn includes_info(level: Option<&str>) -> bool {
    matches!(level, Some("debug" | "info"))
}

impl ServerSession {
    /// Takes note of a message at once, so that the next one finds it done.
    pub fn route(&self, message: IncomingMessage) -> Routed {
        match message {
            IncomingMessage::Call(call) => Routed::Call(call),
            IncomingMessage::Response { id, result } => {
                if let Some(waiting) = self.0.lock().requests.remove(&id) {
                    _ = waiting.send(result);
                }
                Routed::Handled
            }
            IncomingMessage::Other { method, params, .. } => {
                let noted: Noted = serde_json::from_str(params).unwrap_or_default();
                let mut state = self.0.lock();
                match &*method {
                    "initialize" => {
                        state.declared = Some(ClientFeatures {
                            supports_forms: noted.capabilities.supports_forms(),
                            wants_log: false,
                        })
                    }
                    "logging/setLevel" if let Some(declared) = &mut state.declared => {
                        declared.wants_log = includes_info(noted.level.as_deref())
                    }
                    "notifications/cancelled"
                        if let Some(call) = noted.request_id.and_then(|id| state.calls.get(&id)) =>
                    {
                        call.cancel();
                        return Routed::Handled;
                    }
                    _ => {}
                }
                Routed::ToRmcp
            }
        }
    }

    /// There is nothing before `initialize`.
    pub fn features(&self) -> Option<ClientFeatures> {
        self.0.lock().declared
    }

    pub fn begin_call(&self, id: RequestId, cancel: CancellationToken) {
        self.0.lock().calls.insert(id, cancel);
    }

    pub fn end_call(&self, id: &RequestId) {
        self.0.lock().calls.remove(id);
    }

    pub fn begin_request(&self, id: RequestId) -> oneshot::Receiver<Option<Value>> {
        let (sender, response) = oneshot::channel();
        self.0.lock().requests.insert(id, sender);
        response
    }

    /// Whether it was still unanswered.
    pub fn end_request(&self, id: &RequestId) -> bool {
        self.0.lock().requests.remove(id).is_some()
    }

    /// The client can answer nothing more.
    pub fn abandon_requests(&self) {
        self.0.lock().requests.clear();
    }

    pub fn cancel_calls(&self) {
        self.0.lock().calls.values().for_each(CancellationToken::cancel);
    }
}
