//! One request for a call, and the messages that go back for it. Every call takes this path, on both transports.
//!
//! A client of 2026-07-28 gets a question as its result, and repeats the request with the answer. Meanwhile the call
//! is parked, not ended, so nothing that it did before the question is done twice.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::ErrorCode;
use tokio_util::sync::CancellationToken;

use super::message::{self, CallMethod, CallRequest, RpcResponse};
use super::outbox::{self, DeliveryOptions, Outbox, Outgoing, PendingQuestion};
use super::session::{self, ClientFeatures, ServerSession};
use super::{McpHandler, McpResult, server_info};
use crate::clock;
use crate::domain::Caller;
use crate::hub::Request;
use crate::value::{Map, Value, json};

/// By their `requestState`, which is random.
pub type Parked = Mutex<HashMap<String, ParkedCall>>;

pub struct ParkedCall {
    call: RunningCall,
    question: PendingQuestion,
    /// What the repeated request must say again.
    identity: (Arc<Caller>, CallMethod, String, Map),
}

struct RunningCall {
    client: Arc<Outbox>,
    cancel: CancellationToken,
    result: BoxFuture<'static, McpResult<Value>>,
}

pub struct Exchange {
    mcp: McpHandler,
    caller: Arc<Caller>,
    request: CallRequest,
    session: Option<Arc<ServerSession>>,
    /// There is none once the response is given.
    call: Option<RunningCall>,
    /// The question that a repeated request is to answer.
    question: Option<PendingQuestion>,
    /// The result, while messages that came before it still wait.
    result: Option<McpResult<Value>>,
}

pub enum ExchangeReply {
    /// A notification, or a request to the client.
    Message(Value),
    Response(RpcResponse),
}

impl ExchangeReply {
    pub fn to_line(&self) -> Vec<u8> {
        match self {
            Self::Message(message) => message::to_line(message),
            Self::Response(response) => message::to_line(response),
        }
    }
}

impl Exchange {
    /// From now on a cancel in the session finds the call. It runs while `next` is awaited.
    /// Without `can_stream`, the client is sent nothing but the response.
    pub fn begin(
        mcp: &McpHandler,
        caller: Arc<Caller>,
        session: Option<Arc<ServerSession>>,
        request: CallRequest,
        can_stream: bool,
    ) -> McpResult<Self> {
        let in_session = session.as_ref().and_then(|session| session.features());
        request.check_meta(in_session.is_some())?;
        let is_stateless = request.is_stateless();
        let in_session = in_session.filter(|_| !is_stateless).unwrap_or_default();
        let supports_forms =
            request.meta.capabilities.as_ref().map_or(in_session.supports_forms, |own| own.supports_forms());
        let wants_log = in_session.wants_log || session::includes_info(request.meta.log_level.as_deref());
        let preferences = DeliveryOptions {
            declared: ClientFeatures {
                supports_forms: supports_forms && (is_stateless || (can_stream && session.is_some())),
                wants_log: wants_log && can_stream,
            },
            progress_token: request.meta.progress_token.clone().filter(|_| can_stream),
            session: session.clone().filter(|_| !is_stateless),
        };

        let arguments = message::parse_arguments(request.arguments.as_deref())?;
        let (call, question) = match &request.request_state {
            None => (start(mcp, &caller, &request, arguments, preferences), None),
            Some(state) => {
                let identity = (caller.clone(), request.method, request.name.clone(), arguments);
                let is_it = |own: &String, parked: &mut ParkedCall| own == state && parked.identity == identity;
                let unknown = "no call waits under that requestState: it may have timed out";
                let found = mcp.parked.lock().extract_if(is_it).next();
                let (_, parked) = found.ok_or_else(|| ErrorData::invalid_params(unknown, None))?;
                parked.call.client.set_options(preferences);
                (parked.call, Some(parked.question))
            }
        };
        if let Some(session) = &session {
            session.begin_call(request.id.clone(), call.cancel.clone());
        }
        Ok(Self { mcp: mcp.clone(), caller, request, session, call: Some(call), question, result: None })
    }

    /// The response comes last. A call that the client cancelled has none. No message is lost if this is dropped.
    pub async fn next(&mut self) -> Option<ExchangeReply> {
        loop {
            let outgoing = match self.question.take() {
                Some(question) => Some(Outgoing::Question(question)),
                None => self.next_outgoing().await,
            };
            let answer = match outgoing {
                Some(Outgoing::Message(message)) => return Some(ExchangeReply::Message(message)),
                Some(Outgoing::Question(question)) if question.answer.is_closed() => continue,
                Some(Outgoing::Question(question)) => {
                    match self.request.input_responses.remove(&question.name).as_ref().and_then(outbox::parse_answer) {
                        Some(given) => {
                            _ = question.answer.send(given);
                            continue;
                        }
                        None => self.park(question)?,
                    }
                }
                None => self.conclude()?,
            };
            return Some(ExchangeReply::Response(self.respond(answer)));
        }
    }

    /// Gives nothing once the call has ended and has nothing more to send.
    async fn next_outgoing(&mut self) -> Option<Outgoing> {
        let call = self.call.as_mut()?;
        poll_fn(|context| {
            if self.result.is_none()
                && let Poll::Ready(result) = call.result.poll_unpin(context)
            {
                self.result = Some(result);
            }
            match call.client.take_outgoing(context) {
                None if self.result.is_none() => Poll::Pending,
                outgoing => Poll::Ready(outgoing),
            }
        })
        .await
    }

    fn conclude(&mut self) -> Option<McpResult<Value>> {
        let call = self.call.take().filter(|call| !call.cancel.is_cancelled())?;
        let result = self.result.take()?;
        // A script that did without its answer has done its work, and that is no error.
        let has_failed = result.as_ref().map_or(true, |result| result["isError"] == true);
        if has_failed && self.request.is_stateless() && call.client.lacked_elicitation() {
            let needed = serde_json::from_value(json!({ "elicitation": { "form": {} } })).unwrap_or_default();
            return Some(Err(ErrorData::missing_required_client_capability(needed)));
        }
        Some(result)
    }

    /// The call goes on in a task of its own, so that its deadline still ends it.
    fn park(&mut self, question: PendingQuestion) -> Option<McpResult<Value>> {
        let RunningCall { client, cancel, result } = self.call.take()?;
        let state = clock::random_hex(24);
        let requests = json!({ &question.name: question.request });
        let answer = json!({ "resultType": "input_required", "inputRequests": requests, "requestState": state });
        let arguments = message::parse_arguments(self.request.arguments.as_deref()).unwrap_or_default();
        let identity = (self.caller.clone(), self.request.method, self.request.name.clone(), arguments);

        let mut parked = self.mcp.parked.lock();
        let (all, own) = (self.mcp.parked.clone(), state.clone());
        let task = tokio::spawn(result.inspect(move |_| drop(all.lock().remove(&own))));
        let result =
            task.map(|ended| ended.unwrap_or_else(|_| Err(ErrorData::internal_error("the call was lost", None))));
        let call = RunningCall { client, cancel, result: result.boxed() };
        parked.insert(state, ParkedCall { call, question, identity });
        Some(Ok(answer))
    }

    fn respond(&self, mut answer: McpResult<Value>) -> RpcResponse {
        match &mut answer {
            _ if !self.request.is_stateless() => {}
            Ok(result) => {
                if result.get("resultType").is_none() {
                    result["resultType"] = "complete".into();
                    if self.request.method == CallMethod::ReadResource {
                        result["ttlMs"] = 0.into();
                        result["cacheScope"] = "private".into();
                    }
                }
                result["_meta"] = json!({ "io.modelcontextprotocol/serverInfo": server_info() });
            }
            Err(error) if error.code == ErrorCode::RESOURCE_NOT_FOUND => error.code = ErrorCode::INVALID_PARAMS,
            Err(_) => {}
        }
        RpcResponse::new(self.request.id.clone(), answer)
    }

    /// Whether the client has asked for anything that would come before the response.
    pub fn may_send_messages(&self) -> bool {
        self.call.as_ref().is_some_and(|call| call.client.accepts_messages())
    }

    pub fn is_running(&self) -> bool {
        self.call.is_some()
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some(session) = &self.session {
            session.end_call(&self.request.id);
        }
        if let Some(call) = &self.call {
            call.cancel.cancel();
        }
    }
}

fn start(
    mcp: &McpHandler,
    caller: &Arc<Caller>,
    request: &CallRequest,
    arguments: Map,
    preferences: DeliveryOptions,
) -> RunningCall {
    let client = Outbox::new(preferences);
    let cancel = CancellationToken::new();
    let result = {
        let (hub, caller, client, cancel) = (mcp.hub.clone(), caller.clone(), client.clone(), cancel.clone());
        let (method, name) = (request.method, request.name.clone());
        async move {
            let observed = client.clone();
            let request = Request {
                observer: Some(Arc::new(move |event| observed.observe(event))),
                elicitor: Some(client),
                cancel: Some(&cancel),
                ..Request::new(caller, &name, arguments.into())
            };
            super::calls::run(&hub, method, request).await
        }
    };
    RunningCall { client, cancel, result: result.boxed() }
}
