//! Where a connection's incoming messages go: each response to the request that waits for it, and each notification
//! to the call that it is about.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

use super::errors::RequestError;
use super::message;
use super::server::{ServerNotice, UpstreamServer};
use crate::domain::{Call, Event, Principal};
use crate::error::Error;
use crate::value::{self, Value};

const MAX_LOGGED_BYTES: usize = 8 << 10;

pub(super) type Response = Result<Value, RequestError>;

/// Work for the connection's background task.
pub(super) enum BackgroundWork {
    /// A request from the server, with the call that it belongs to if that is known.
    Answer(Value, Option<Arc<Call>>),
    Send(Value),
}

pub(super) struct Inbox {
    server: UpstreamServer,
    state: Mutex<InboxState>,
    background: mpsc::Sender<BackgroundWork>,
    /// Signals that the server's tools, prompts or resources may have changed.
    pub lists_changed: Notify,
}

#[derive(Default)]
struct InboxState {
    last_id: u64,
    pending: HashMap<u64, PendingRequest>,
    callers: Callers,
    closed_by: Option<Error>,
}

struct PendingRequest {
    response: oneshot::Sender<Response>,
    call: Option<Arc<Call>>,
    /// For `subscriptions/listen`: signals that the server has acknowledged it.
    acknowledged: Option<oneshot::Sender<()>>,
}

/// Who has made calls on this connection.
#[derive(Default)]
enum Callers {
    #[default]
    Nobody,
    One(Principal),
    Several,
}

impl Inbox {
    pub fn new(server: UpstreamServer, background: mpsc::Sender<BackgroundWork>) -> Self {
        Self { server, state: Mutex::default(), background, lists_changed: Notify::new() }
    }

    /// Returns an id for a new request, and the receiver of its response. The id is also its progress token.
    pub fn register(
        &self,
        call: Option<&Arc<Call>>,
        acknowledged: Option<oneshot::Sender<()>>,
    ) -> Result<(u64, oneshot::Receiver<Response>), RequestError> {
        let mut state = self.state.lock();
        if let Some(reason) = &state.closed_by {
            return Err(RequestError::NotDelivered(reason.clone()));
        }
        if let Some(principal) = call.map(|call| &call.context.caller.principal) {
            match &state.callers {
                Callers::Nobody => state.callers = Callers::One(principal.clone()),
                Callers::One(only) if only != principal => state.callers = Callers::Several,
                Callers::One(_) | Callers::Several => {}
            }
        }
        state.last_id += 1;
        let id = state.last_id;
        let (response, receiver) = oneshot::channel();
        state.pending.insert(id, PendingRequest { response, call: call.cloned(), acknowledged });
        Ok((id, receiver))
    }

    pub fn is_pending(&self, id: u64) -> bool {
        self.state.lock().pending.contains_key(&id)
    }

    /// Forgets a request, and returns whether it was still unanswered.
    pub fn forget(&self, id: u64) -> bool {
        let request = self.state.lock().pending.remove(&id);
        request.is_some()
    }

    pub fn respond(&self, id: u64, response: Response) {
        let request = self.state.lock().pending.remove(&id);
        if let Some(request) = request {
            _ = request.response.send(response);
        }
    }

    /// Fails every unanswered request, and every later one.
    pub fn close(&self, reason: &Error) {
        let pending = {
            let mut state = self.state.lock();
            state.closed_by = Some(reason.clone());
            std::mem::take(&mut state.pending)
        };
        for request in pending.into_values() {
            _ = request.response.send(Err(RequestError::Lost(reason.clone())));
        }
    }

    /// The work is dropped if too much is queued.
    pub fn queue(&self, work: BackgroundWork) {
        _ = self.background.try_send(work);
    }

    /// Handles one message. `stream_of` is the request on whose HTTP response it arrived.
    pub fn receive(&self, bytes: &[u8], stream_of: Option<u64>) {
        match message::parse(bytes) {
            Ok(Value::Array(batch)) => {
                for message in batch {
                    self.dispatch(message, stream_of);
                }
            }
            Ok(message) => self.dispatch(message, stream_of),
            Err(error) => self.receive_unreadable(bytes, error),
        }
    }

    /// Fails the request that a message answers. Any other text, such as a banner on stdout, is skipped.
    pub fn receive_unreadable(&self, bytes: &[u8], error: Error) {
        if let Some(id) = message::guess_response_id(bytes) {
            self.respond(id, Err(RequestError::Failed(error)));
        }
    }

    fn dispatch(&self, mut message: Value, stream_of: Option<u64>) {
        if !message["method"].is_string() {
            // An error about a request that the server could not read has no id.
            let id = request_id(&message["id"]).or(stream_of.filter(|_| message["error"].is_object()));
            if let Some(id) = id {
                self.respond(id, into_response(message));
            }
        } else if message["id"].is_null() {
            let params = message["params"].take();
            self.receive_notification(message["method"].as_str().unwrap_or_default(), params, stream_of);
        } else {
            let call = self.call_of(stream_of).or_else(|| self.only_call());
            self.queue(BackgroundWork::Answer(message, call));
        }
    }

    fn receive_notification(&self, method: &str, params: Value, stream_of: Option<u64>) {
        match method {
            "notifications/progress" => self.report_progress(&params),
            "notifications/message" => self.report_log(params, stream_of),
            "notifications/tools/list_changed"
            | "notifications/prompts/list_changed"
            | "notifications/resources/list_changed" => self.lists_changed.notify_one(),
            "notifications/resources/updated" if let Some(uri) = params["uri"].as_str() => {
                let uri = self.server.mask().text(uri).into_owned();
                self.server.announce(ServerNotice::ResourceUpdated { server: self.server.id, uri });
            }
            "notifications/subscriptions/acknowledged" => {
                let id = request_id(&params["_meta"]["io.modelcontextprotocol/subscriptionId"]).or(stream_of);
                let sender = id.and_then(|id| self.state.lock().pending.get_mut(&id)?.acknowledged.take());
                if let Some(sender) = sender {
                    _ = sender.send(());
                }
            }
            _ => {}
        }
    }

    fn report_progress(&self, params: &Value) {
        let Some(call) = self.call_of(request_id(&params["progressToken"])) else { return };
        let Some(done) = params["progress"].as_f64() else { return };
        let text = params["message"].as_str().map(|text| call.context.mask.text(text));
        call.context.emit(Event::Progress { done, total: params["total"].as_f64(), text: text.as_deref() });
    }

    /// A log message may quote anyone's call. So one that belongs to no request reaches a client only if a single
    /// principal has used the connection.
    fn report_log(&self, params: Value, stream_of: Option<u64>) {
        let only_caller = match &self.state.lock().callers {
            Callers::One(principal) => Some(principal.clone()),
            Callers::Nobody | Callers::Several => None,
        };
        let call = self.call_of(stream_of).or_else(|| only_caller.as_ref().and_then(|_| self.only_call()));
        match (call, only_caller) {
            (Some(call), _) if call.parent.is_none() => {
                call.context.emit(Event::ServerLog { params: &call.context.mask.value(params) });
            }
            (None, Some(principal)) => {
                self.server.announce(ServerNotice::Log { principal, params: self.server.mask().value(params) });
            }
            (Some(call), _) => self.log_in_hub(&call.context.mask.text(&value::text(&params["data"]))),
            (None, None) => self.log_in_hub(&value::text(&params["data"])),
        }
    }

    fn log_in_hub(&self, text: &str) {
        let text = self.server.mask().text(text.trim()).into_owned();
        if !text.is_empty() {
            tracing::info!("the connector \"{}\": {}", self.server.name, value::truncate(&text, MAX_LOGGED_BYTES));
        }
    }

    fn call_of(&self, request: Option<u64>) -> Option<Arc<Call>> {
        self.state.lock().pending.get(&request?)?.call.clone()
    }

    /// Returns the call in progress, if there is exactly one.
    fn only_call(&self) -> Option<Arc<Call>> {
        let state = self.state.lock();
        let mut calls = state.pending.values().filter_map(|request| request.call.as_ref());
        let first = calls.next()?;
        calls.next().is_none().then(|| first.clone())
    }
}

/// Some servers echo a number as a string.
fn request_id(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}

fn into_response(mut message: Value) -> Response {
    match (message["result"].take(), message["error"].take()) {
        (result @ Value::Object(_), Value::Null) => Ok(result),
        (_, Value::Null) => Err(RequestError::Failed(Error::failed("the server's answer has no `result` object"))),
        (_, error) => Err(RequestError::Rpc(error)),
    }
}
