//! The queue through which a running call sends progress, log lines and questions to its client.
//!
//! An [`Outbox`] is one allocation, and does no work until a script uses it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Waker};

use async_trait::async_trait;
use parking_lot::Mutex;
use rmcp::model::RequestId;
use tokio::sync::oneshot;

use super::session::{ClientFeatures, ServerSession};
use crate::clock;
use crate::domain::{Elicitor, Event, LogLevel, Question};
use crate::error::{Error, Result};
use crate::value::{self, Map, Value, json};

/// Progress and log lines are dropped while this many messages are queued.
const MAX_QUEUED_MESSAGES: usize = 256;
const MAX_PROGRESS_MESSAGE_LENGTH: usize = 8 << 10;

/// What can be sent, and how, for the request that currently waits for the call.
pub struct DeliveryOptions {
    pub features: ClientFeatures,
    pub progress_token: Option<RequestId>,
    /// The lowest level at which a connector's log messages are passed on.
    pub server_log_level: Option<LogLevel>,
    /// A client of a 2025 protocol version gets questions as requests in this session.
    pub session: Option<Arc<ServerSession>>,
}

pub enum Outgoing {
    Message(Value),
    /// A question for a stateless client, which gets it as the call's result.
    Question(PendingQuestion),
}

pub struct PendingQuestion {
    pub name: String,
    pub request: Value,
    /// Takes the form's fields, or `None` if the user declined.
    pub answer_sender: oneshot::Sender<Option<Map>>,
}

pub struct Outbox(Mutex<OutboxState>);

struct OutboxState {
    options: DeliveryOptions,
    queue: VecDeque<Outgoing>,
    waker: Option<Waker>,
    last_progress: Option<f64>,
    lacked_elicitation: bool,
}

impl OutboxState {
    fn send(&mut self, outgoing: Outgoing) {
        self.queue.push_back(outgoing);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.send(Outgoing::Message(json!({ "jsonrpc": "2.0", "method": method, "params": params })));
    }

    /// Without `done`, progress advances to the next whole number.
    fn report_progress(&mut self, done: Option<f64>, total: Option<f64>, message: Option<&str>) {
        let Some(token) = &self.options.progress_token else { return };
        let done = done.unwrap_or(self.last_progress.map_or(0.0, |last| last.floor() + 1.0));
        // The protocol requires progress to increase with each notification.
        let has_increased = self.last_progress.is_none_or(|last| done > last);
        if !has_increased {
            return;
        }
        let mut params = json!({ "progressToken": token, "progress": done });
        if let Some(total) = total {
            params["total"] = total.into();
        }
        if let Some(message) = message {
            params["message"] = value::truncate(message, MAX_PROGRESS_MESSAGE_LENGTH).into();
        }
        self.last_progress = Some(done);
        self.notify("notifications/progress", params);
    }
}

impl Outbox {
    pub fn new(options: DeliveryOptions) -> Arc<Self> {
        Arc::new(Self(Mutex::new(OutboxState {
            options,
            queue: VecDeque::new(),
            waker: None,
            last_progress: None,
            lacked_elicitation: false,
        })))
    }

    /// Whether any message may be sent to the client before the response.
    pub fn accepts_messages(&self) -> bool {
        let DeliveryOptions { features, progress_token, session, .. } = &self.0.lock().options;
        progress_token.is_some() || features.log_level.is_some() || (features.supports_forms && session.is_some())
    }

    /// Switches to the options of another request, which resumes the call.
    pub fn set_options(&self, options: DeliveryOptions) {
        let mut state = self.0.lock();
        state.options = options;
        state.last_progress = None;
    }

    pub fn observe(&self, event: Event) {
        let mut state = self.0.lock();
        if state.queue.len() >= MAX_QUEUED_MESSAGES {
            return;
        }
        match event {
            Event::Progress { done, total, text } => state.report_progress(Some(done), total, text),
            Event::StepStarted { name, .. } => state.report_progress(None, None, Some(name)),
            Event::Log { text } if state.options.features.log_level.is_some_and(|level| level <= LogLevel::Info) => {
                state.notify("notifications/message", json!({ "level": "info", "data": text }))
            }
            Event::ServerLog { params }
                if state.options.server_log_level.is_some_and(|level| is_at_level(params, level)) =>
            {
                state.notify("notifications/message", params.clone())
            }
            _ => {}
        }
    }

    /// Returns the oldest queued item. If there is none, the task is woken when one arrives.
    pub fn take_outgoing(&self, context: &Context) -> Option<Outgoing> {
        let mut state = self.0.lock();
        let outgoing = state.queue.pop_front();
        if outgoing.is_none() && state.waker.as_ref().is_none_or(|waker| !waker.will_wake(context.waker())) {
            state.waker = Some(context.waker().clone());
        }
        outgoing
    }

    /// Whether the script tried to ask a question that the client could not be sent.
    pub fn lacked_elicitation(&self) -> bool {
        self.0.lock().lacked_elicitation
    }

    async fn elicit_in_session(&self, session: &ServerSession, mut request: Value) -> Result<Option<Map>> {
        let id = RequestId::String(clock::random_hex(8).into());
        let receiver = session.begin_request(id.clone());
        request["jsonrpc"] = "2.0".into();
        request["id"] = json!(id);
        let _guard = CancelRequestOnDrop { outbox: self, session, id };
        self.0.lock().send(Outgoing::Message(request));
        let Ok(Some(response)) = receiver.await else {
            return Err(Error::failed("the client gave no answer"));
        };
        Ok(parse_answer(&response).flatten())
    }
}

/// Cancels a request to the client if the call stops waiting before the response arrives.
struct CancelRequestOnDrop<'a> {
    outbox: &'a Outbox,
    session: &'a ServerSession,
    id: RequestId,
}

impl Drop for CancelRequestOnDrop<'_> {
    fn drop(&mut self) {
        let was_unanswered = self.session.end_request(&self.id);
        if was_unanswered {
            let params = json!({ "requestId": self.id, "reason": "the call has ended" });
            self.outbox.0.lock().notify("notifications/cancelled", params);
        }
    }
}

#[async_trait]
impl Elicitor for Outbox {
    async fn elicit(&self, question: Question) -> Result<Option<Map>> {
        let session = {
            let mut state = self.0.lock();
            if !state.options.features.supports_forms {
                state.lacked_elicitation = true;
                return Err(Question::no_elicitor_error());
            }
            state.options.session.clone()
        };
        let request = elicitation_request(&question);
        if let Some(session) = session {
            return self.elicit_in_session(&session, request).await;
        }
        let (answer_sender, answer_receiver) = oneshot::channel();
        self.0.lock().send(Outgoing::Question(PendingQuestion { name: question.name, request, answer_sender }));
        answer_receiver.await.map_err(|_| Error::failed("the client disconnected"))
    }
}

/// Whether the parameters of a `notifications/message` have the level `lowest` or a higher one.
pub fn is_at_level(params: &Value, lowest: LogLevel) -> bool {
    params["level"].as_str().and_then(LogLevel::parse).is_some_and(|level| level >= lowest)
}

fn elicitation_request(question: &Question) -> Value {
    let mut schema = question.fields.json().as_object().cloned().unwrap_or_default();
    schema.shift_remove("additionalProperties");
    let params = json!({ "mode": "form", "message": question.text, "requestedSchema": schema });
    json!({ "method": "elicitation/create", "params": params })
}

/// Reads an elicitation result. Returns `None` if it is malformed, and `Some(None)` if the user declined or cancelled.
pub fn parse_answer(response: &Value) -> Option<Option<Map>> {
    match response["action"].as_str()? {
        "accept" => Some(Some(response["content"].as_object().cloned().unwrap_or_default())),
        "decline" | "cancel" => Some(None),
        _ => None,
    }
}
