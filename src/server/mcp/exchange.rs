//! A call with all that it tells and asks the client on the way.
//!
//! A 2025 client is asked by a request. A 2026 client gets the question as its result, and asks again with the answer.
//! Meanwhile the call is parked, not ended, so nothing that it did before the question is done twice.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{
    InputRequiredResult, LoggingLevel, LoggingMessageNotificationParam, ProgressNotificationParam, ProtocolVersion,
    ServerRequest,
};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Answer, Context, Mcp, typed_as};
use crate::access::Door;
use crate::clock;
use crate::domain::{Asker, Caller, Event, Observer, Question};
use crate::error::{Context as _, Error, Result};
use crate::hub::Request;
use crate::value::{Map, Value, json};

/// Progress and log lines that a client has not taken yet are dropped past this many.
const BACKLOG: usize = 256;

pub struct Asked {
    pub name: String,
    pub door: Door,
    pub args: Value,
    pub answers: Option<BTreeMap<String, Value>>,
    pub state: Option<String>,
}

pub enum Reply {
    Done(Value),
    Question(InputRequiredResult),
}

impl Reply {
    pub fn into_response<T: DeserializeOwned, R: From<T> + From<InputRequiredResult>>(self) -> Answer<R> {
        match self {
            Self::Done(result) => typed_as::<T>(result).map(R::from),
            Self::Question(question) => Ok(question.into()),
        }
    }
}

/// By their `requestState`, which is random.
pub type Parked = Mutex<HashMap<String, Exchange>>;

pub struct Exchange {
    caller: Arc<Caller>,
    what: (String, Value),
    notices: mpsc::Receiver<Notice>,
    result: oneshot::Receiver<Answer<Value>>,
    /// The question that waits for its answer.
    open: Option<Notice>,
    _cancels: DropGuard,
}

enum Notice {
    /// With no figure, it is one more step.
    Progress(Option<f64>, Option<f64>, Option<String>),
    Log(String),
    Question(Question, oneshot::Sender<Result<Option<Map>>>),
}

struct Client(mpsc::Sender<Notice>);

#[async_trait]
impl Asker for Client {
    async fn ask(&self, question: Question) -> Result<Option<Map>> {
        let (sender, answer) = oneshot::channel();
        _ = self.0.send(Notice::Question(question, sender)).await;
        answer.await.unwrap_or_else(|_| Err(Error::failed("the client went away")))
    }
}

fn observer(notices: mpsc::Sender<Notice>) -> Observer {
    Arc::new(move |event| {
        _ = notices.try_send(match event {
            Event::Progress { done, total, text } => Notice::Progress(Some(done), total, text.map(String::from)),
            Event::StepStarted { name, .. } => Notice::Progress(None, None, Some(name.to_owned())),
            Event::Log { text } => Notice::Log(text.to_owned()),
            _ => return,
        });
    })
}

fn request_for(Question { text, fields, .. }: &Question) -> Value {
    let mut schema = fields.json().as_object().cloned().unwrap_or_default();
    schema.shift_remove("additionalProperties");
    json!({ "method": "elicitation/create", "params": { "mode": "form", "message": text, "requestedSchema": schema } })
}

pub fn cannot_be_asked() -> ErrorData {
    ErrorData::missing_required_client_capability(typed_as(json!({ "elicitation": {} })).unwrap_or_default())
}

/// Gives nothing for what is no answer at all.
fn read_answer(response: &Value) -> Option<Option<Map>> {
    match response["action"].as_str()? {
        "accept" => Some(Some(response["content"].as_object().cloned().unwrap_or_default())),
        "decline" | "cancel" => Some(None),
        _ => None,
    }
}

type Work = for<'a> fn(&'a Mcp, Request<'a>) -> BoxFuture<'a, Answer<Value>>;

impl Mcp {
    pub(super) async fn exchange(
        &self,
        Asked { name, door, args, answers, state }: Asked,
        context: &Context,
        work: Work,
    ) -> Answer<Reply> {
        let (caller, what) = (self.caller(&context.extensions)?, (name, args));
        let exchange = match state {
            None => self.begin(caller, what, door, work),
            Some(state) => {
                let is_it = |own: &String, parked: &mut Exchange| {
                    *own == state && parked.caller == caller && parked.what == what
                };
                let found = self.parked.lock().extract_if(is_it).next().map(|(_, exchange)| exchange);
                found.ok_or_else(|| {
                    ErrorData::invalid_params("no call waits under that requestState: it may have timed out", None)
                })?
            }
        };
        let driven = context.ct.run_until_cancelled(self.drive(exchange, answers.unwrap_or_default(), context)).await;
        driven.unwrap_or_else(|| Err(ErrorData::internal_error("the call was cancelled", None)))
    }

    fn begin(&self, caller: Arc<Caller>, what: (String, Value), door: Door, work: Work) -> Exchange {
        let ((sender, notices), (done, result), cancel) =
            (mpsc::channel(BACKLOG), oneshot::channel(), CancellationToken::new());
        let (mcp, who, (name, args), _cancels) =
            (self.clone(), caller.clone(), what.clone(), cancel.clone().drop_guard());
        tokio::spawn(async move {
            let (observer, asker) = (Some(observer(sender.clone())), Some(Arc::new(Client(sender)) as _));
            _ = done.send(
                work(&mcp, Request { door, observer, asker, cancel: Some(&cancel), ..Request::new(who, &name, args) })
                    .await,
            );
            let waits = |exchange: &Exchange| matches!(&exchange.open, Some(Notice::Question(_, answer)) if !answer.is_closed());
            mcp.parked.lock().retain(|_, exchange| waits(exchange));
        });
        Exchange { caller, what, notices, result, open: None, _cancels }
    }

    async fn drive(
        &self,
        mut exchange: Exchange,
        mut answers: BTreeMap<String, Value>,
        context: &Context,
    ) -> Answer<Reply> {
        let is_modern = context
            .protocol_version()
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let can_ask = context.client_capabilities().is_some_and(|capabilities| capabilities.elicitation.is_some());
        let asks_for_log = matches!(context.meta.log_level(), Some(LoggingLevel::Debug | LoggingLevel::Info));
        let (wants_log, mut highest) = (asks_for_log || self.session.wants_log.load(Ordering::Relaxed), None::<f64>);
        loop {
            let notice = match exchange.open.take() {
                Some(open) => open,
                None => tokio::select! {
                    biased;
                    Some(notice) = exchange.notices.recv() => notice,
                    result = &mut exchange.result => {
                        return result.unwrap_or_else(|_| Err(ErrorData::internal_error("the call was lost", None))).map(Reply::Done);
                    }
                },
            };
            match notice {
                Notice::Progress(done, total, message) => {
                    let done = done.unwrap_or(highest.map_or(0.0, |done| done.floor() + 1.0));
                    // The protocol wants each notice to be further on than the last.
                    if let Some(token) =
                        context.meta.get_progress_token().filter(|_| highest.is_none_or(|before| done > before))
                    {
                        let mut notice = ProgressNotificationParam::new(token, *highest.insert(done));
                        (notice.total, notice.message) = (total, message);
                        _ = context.peer.notify_progress(notice).await;
                    }
                }
                Notice::Log(line) if wants_log => {
                    _ = context
                        .peer
                        .notify_logging_message(LoggingMessageNotificationParam::new(LoggingLevel::Info, line.into()))
                        .await;
                }
                Notice::Log(_) => {}
                Notice::Question(..) if is_modern && !can_ask => return Err(cannot_be_asked()),
                Notice::Question(_, answer) if !can_ask => _ = answer.send(Err(Question::unanswerable())),
                Notice::Question(question, mut answer) if !is_modern => {
                    let request = ServerRequest::ElicitRequest(typed_as(request_for(&question))?);
                    let response = tokio::select! {
                        response = context.peer.send_request(request) => response.context(|| "the client gave no answer"),
                        () = answer.closed() => continue,
                    };
                    _ = answer.send(response.map(|response| read_answer(&json!(response)).flatten()));
                }
                Notice::Question(question, answer) => {
                    match answers.remove(&question.name).as_ref().and_then(read_answer) {
                        Some(given) => _ = answer.send(Ok(given)),
                        None => {
                            let (requests, state) =
                                (typed_as(json!({ &question.name: request_for(&question) }))?, clock::random_hex(24));
                            exchange.open = Some(Notice::Question(question, answer));
                            self.parked.lock().insert(state.clone(), exchange);
                            return Ok(Reply::Question(InputRequiredResult::new(Some(requests), Some(state))));
                        }
                    }
                }
            }
        }
    }
}
