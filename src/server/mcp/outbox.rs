//! The client, as a running call sees it: where progress, log lines and questions go.
//! It is one allocation, and does no work until a script uses it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Waker};

use async_trait::async_trait;
use parking_lot::Mutex;
use rmcp::model::RequestId;
use tokio::sync::oneshot;

use super::session::{ClientFeatures, ServerSession};
use crate::clock;
use crate::domain::{Elicitor, Event, Question};
use crate::error::{Error, Result};
use crate::value::{self, Map, Value, json};

/// Progress and log lines that a client has not taken yet are dropped past this many.
const BACKLOG: usize = 256;

/// How the request that now waits for the call wants to be served.
pub struct DeliveryOptions {
    pub declared: ClientFeatures,
    pub progress_token: Option<RequestId>,
    /// A client of a 2025 revision is asked by a request in this session.
    pub session: Option<Arc<ServerSession>>,
}

pub enum Outgoing {
    Message(Value),
    /// For a client that gets a question as the call's result.
    Question(PendingQuestion),
}

pub struct PendingQuestion {
    pub name: String,
    pub request: Value,
    pub answer: oneshot::Sender<Option<Map>>,
}

pub struct Outbox(Mutex<State>);

struct State {
    preferences: DeliveryOptions,
    outbox: VecDeque<Outgoing>,
    reader: Option<Waker>,
    progress: Option<f64>,
    lacked_elicitation: bool,
}

impl State {
    fn send(&mut self, outgoing: Outgoing) {
        self.outbox.push_back(outgoing);
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.send(Outgoing::Message(json!({ "jsonrpc": "2.0", "method": method, "params": params })));
    }

    /// With no figure, it is one more step. The protocol wants each notice to be further on than the last.
    fn progress(&mut self, done: Option<f64>, total: Option<f64>, message: Option<&str>) {
        let done = done.unwrap_or(self.progress.map_or(0.0, |done| done.floor() + 1.0));
        if let Some(token) = &self.preferences.progress_token
            && self.progress.is_none_or(|before| done > before)
        {
            let mut params = json!({ "progressToken": token, "progress": done });
            if let Some(total) = total {
                params["total"] = total.into();
            }
            if let Some(message) = message {
                params["message"] = value::truncate(message, 8 << 10).into();
            }
            self.progress = Some(done);
            self.notify("notifications/progress", params);
        }
    }
}

impl Outbox {
    pub fn new(preferences: DeliveryOptions) -> Arc<Self> {
        let outbox = VecDeque::new();
        Arc::new(Self(Mutex::new(State {
            preferences,
            outbox,
            reader: None,
            progress: None,
            lacked_elicitation: false,
        })))
    }

    /// Another request goes on with the call.
    pub fn accepts_messages(&self) -> bool {
        let DeliveryOptions { declared, progress_token, session } = &self.0.lock().preferences;
        progress_token.is_some() || declared.wants_log || (declared.supports_forms && session.is_some())
    }

    pub fn set_options(&self, preferences: DeliveryOptions) {
        let mut state = self.0.lock();
        state.preferences = preferences;
        state.progress = None;
    }

    pub fn observe(&self, event: Event) {
        let mut state = self.0.lock();
        match event {
            _ if state.outbox.len() >= BACKLOG => {}
            Event::Progress { done, total, text } => state.progress(Some(done), total, text),
            Event::StepStarted { name, .. } => state.progress(None, None, Some(name)),
            Event::Log { text } if state.preferences.declared.wants_log => {
                state.notify("notifications/message", json!({ "level": "info", "data": text }))
            }
            _ => {}
        }
    }

    /// If there is nothing, the task is woken when there is.
    pub fn take_outgoing(&self, context: &Context) -> Option<Outgoing> {
        let mut state = self.0.lock();
        let outgoing = state.outbox.pop_front();
        if outgoing.is_none() && state.reader.as_ref().is_none_or(|reader| !reader.will_wake(context.waker())) {
            state.reader = Some(context.waker().clone());
        }
        outgoing
    }

    pub fn lacked_elicitation(&self) -> bool {
        self.0.lock().lacked_elicitation
    }

    async fn ask_in_session(&self, session: &ServerSession, mut request: Value) -> Result<Option<Map>> {
        /// Takes the question back if the call stops waiting for it.
        struct Pending<'a>(&'a Outbox, &'a ServerSession, RequestId);
        impl Drop for Pending<'_> {
            fn drop(&mut self) {
                let Self(client, session, id) = self;
                if session.end_request(id) {
                    client
                        .0
                        .lock()
                        .notify("notifications/cancelled", json!({ "requestId": id, "reason": "the call has ended" }));
                }
            }
        }
        let id = RequestId::String(clock::random_hex(8).into());
        let response = session.begin_request(id.clone());
        request["jsonrpc"] = "2.0".into();
        request["id"] = json!(id);
        let _pending = Pending(self, session, id);
        self.0.lock().send(Outgoing::Message(request));
        let response = response.await.ok().flatten().ok_or_else(|| Error::failed("the client gave no answer"))?;
        Ok(parse_answer(&response).flatten())
    }
}

#[async_trait]
impl Elicitor for Outbox {
    async fn elicit(&self, question: Question) -> Result<Option<Map>> {
        let session = {
            let mut state = self.0.lock();
            if !state.preferences.declared.supports_forms {
                state.lacked_elicitation = true;
                return Err(Question::nobody_to_ask());
            }
            state.preferences.session.clone()
        };
        let mut schema = question.fields.json().as_object().cloned().unwrap_or_default();
        schema.shift_remove("additionalProperties");
        let params = json!({ "mode": "form", "message": question.text, "requestedSchema": schema });
        let request = json!({ "method": "elicitation/create", "params": params });
        if let Some(session) = session {
            return self.ask_in_session(&session, request).await;
        }
        let (answer, answered) = oneshot::channel();
        self.0.lock().send(Outgoing::Question(PendingQuestion { name: question.name, request, answer }));
        answered.await.map_err(|_| Error::failed("the client went away"))
    }
}

/// Gives nothing for what is no answer at all.
pub fn parse_answer(response: &Value) -> Option<Option<Map>> {
    match response["action"].as_str()? {
        "accept" => Some(Some(response["content"].as_object().cloned().unwrap_or_default())),
        "decline" | "cancel" => Some(None),
        _ => None,
    }
}
