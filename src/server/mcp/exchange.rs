//! One request for a call, and the messages that go back for it. Every call takes this path, on both transports.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::ErrorData;
use rmcp::model::ErrorCode;
use tokio_util::sync::CancellationToken;

use super::handler::McpHandler;
use super::message::{self, CallMethod, CallRequest, McpResult, RpcResponse};
use super::outbox::{self, DeliveryOptions, Outbox, Outgoing, PendingQuestion};
use super::parked::{self, CallIdentity, ParkedCall, RunningCall};
use super::session::{ClientFeatures, ServerSession};
use super::{calls, convert};
use crate::domain::{Caller, ClientRequest, LogLevel};
use crate::hub::{Hub, HubRequest};
use crate::telemetry::{self, Span};
use crate::value::{Map, Value, json};

pub struct Exchange {
    handler: McpHandler,
    caller: Arc<Caller>,
    request: CallRequest,
    session: Option<Arc<ServerSession>>,
    /// This is `None` once the call has ended or has been parked.
    call: Option<RunningCall>,
    /// The question that this request should answer, if it resumes a parked call.
    question: Option<PendingQuestion>,
    /// The call's result, which waits here until the messages before it have been sent.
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
    /// Starts a call, or resumes a parked one, and registers it in the session so that the client can cancel it.
    ///
    /// The call runs while `next` is awaited. Unless `can_stream` is true, the client is sent only the response.
    pub fn begin(
        handler: &McpHandler,
        caller: Arc<Caller>,
        session: Option<Arc<ServerSession>>,
        request: CallRequest,
        can_stream: bool,
    ) -> McpResult<Self> {
        let session_features = session.as_ref().and_then(|session| session.features());
        request.check_meta(session_features.is_some())?;
        let options = delivery_options(&request, session.as_ref(), session_features, can_stream);
        let arguments = message::parse_arguments(request.arguments.as_deref())?;
        let (call, question) = match &request.request_state {
            None => (start_call(&handler.hub, &caller, &request, arguments, options), None),
            Some(request_state) => {
                let parked = handler.parked.take(request_state, &call_identity(&caller, &request, arguments))?;
                parked.call.outbox.set_options(options);
                (parked.call, Some(parked.question))
            }
        };
        if let Some(session) = &session {
            session.begin_call(request.id.clone(), call.cancel.clone());
        }
        Ok(Self { handler: handler.clone(), caller, request, session, call: Some(call), question, result: None })
    }

    /// Answers a request with the result that another replica gives it.
    pub fn relay(
        handler: &McpHandler,
        caller: Arc<Caller>,
        request: CallRequest,
        result: BoxFuture<'static, McpResult<Value>>,
    ) -> Self {
        let outbox = Outbox::new(delivery_options(&request, None, None, false));
        let call = Some(RunningCall { outbox, cancel: CancellationToken::new(), result });
        Self { handler: handler.clone(), caller, request, session: None, call, question: None, result: None }
    }

    /// Returns the next reply. The response comes last, and a call that the client cancelled has none.
    ///
    /// This is cancel safe: dropping the future loses no message.
    pub async fn next(&mut self) -> Option<ExchangeReply> {
        loop {
            let outgoing = match self.question.take() {
                Some(question) => Some(Outgoing::Question(question)),
                None => self.next_outgoing().await,
            };
            let result = match outgoing {
                Some(Outgoing::Message(message)) => return Some(ExchangeReply::Message(message)),
                Some(Outgoing::Question(question)) if question.answer_sender.is_closed() => continue,
                Some(Outgoing::Question(question)) => match self.take_answer(&question.name) {
                    Some(answer) => {
                        _ = question.answer_sender.send(answer);
                        continue;
                    }
                    None => self.park(question)?,
                },
                None => self.finish()?,
            };
            return Some(ExchangeReply::Response(self.response_for(result)));
        }
    }

    /// Drives the call. Returns `None` once it has ended and its outbox is empty.
    async fn next_outgoing(&mut self) -> Option<Outgoing> {
        let call = self.call.as_mut()?;
        poll_fn(|context| {
            if self.result.is_none()
                && let Poll::Ready(result) = call.result.poll_unpin(context)
            {
                self.result = Some(result);
            }
            match call.outbox.take_outgoing(context) {
                None if self.result.is_none() => Poll::Pending,
                outgoing => Poll::Ready(outgoing),
            }
        })
        .await
    }

    /// Returns the answer that the request carries for a question, as [`outbox::parse_answer`] reads it.
    fn take_answer(&mut self, question_name: &str) -> Option<Option<Map>> {
        let response = self.request.input_responses.remove(question_name)?;
        outbox::parse_answer(&response)
    }

    /// Returns the result of the ended call, or `None` if it was cancelled.
    fn finish(&mut self) -> Option<McpResult<Value>> {
        let call = self.call.take()?;
        if call.cancel.is_cancelled() {
            return None;
        }
        let result = self.result.take()?;
        // A missing capability is an error only if the script failed. It may have managed without an answer.
        let has_failed = result.as_ref().map_or(true, |result| result["isError"] == true);
        if has_failed && self.request.is_stateless() && call.outbox.lacked_elicitation() {
            let required = serde_json::from_value(json!({ "elicitation": { "form": {} } })).unwrap_or_default();
            return Some(Err(ErrorData::missing_required_client_capability(required)));
        }
        Some(result)
    }

    /// Parks the call, and returns the result that asks the client for the answer.
    fn park(&mut self, question: PendingQuestion) -> Option<McpResult<Value>> {
        let call = self.call.take()?;
        let request_state = parked::new_request_state(self.handler.hub.store());
        let result = json!({
            "resultType": "input_required",
            "inputRequests": { &question.name: question.request },
            "requestState": request_state,
        });
        let arguments = message::parse_arguments(self.request.arguments.as_deref()).unwrap_or_default();
        let identity = call_identity(&self.caller, &self.request, arguments);
        self.handler.parked.park(request_state, ParkedCall { call, question, identity });
        Some(Ok(result))
    }

    fn response_for(&self, mut result: McpResult<Value>) -> RpcResponse {
        if self.request.is_stateless() {
            adapt_for_stateless_client(&mut result, self.request.method);
        }
        RpcResponse::new(self.request.id.clone(), result)
    }

    /// Whether the client has asked for anything that would come before the response.
    pub fn may_send_messages(&self) -> bool {
        self.call.as_ref().is_some_and(|call| call.outbox.accepts_messages())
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

/// Works out what the client can be sent during this request. A stateless request ignores what its session declared.
fn delivery_options(
    request: &CallRequest,
    session: Option<&Arc<ServerSession>>,
    session_features: Option<ClientFeatures>,
    can_stream: bool,
) -> DeliveryOptions {
    let is_stateless = request.is_stateless();
    let inherited = if is_stateless { ClientFeatures::default() } else { session_features.unwrap_or_default() };
    let supports_forms = match &request.meta.capabilities {
        Some(capabilities) => capabilities.supports_forms(),
        None => inherited.supports_forms,
    };
    let can_deliver_questions = is_stateless || (can_stream && session.is_some());
    let log_level = request.meta.log_level.as_deref().and_then(LogLevel::parse).or(inherited.log_level);
    // Until a session sets a level, a server sends what it likes.
    let default_server_log_level = (!is_stateless).then_some(LogLevel::Debug);
    DeliveryOptions {
        features: ClientFeatures {
            supports_forms: supports_forms && can_deliver_questions,
            log_level: log_level.filter(|_| can_stream),
        },
        server_log_level: log_level.or(default_server_log_level).filter(|_| can_stream),
        progress_token: if can_stream { request.meta.progress_token.clone() } else { None },
        session: if is_stateless { None } else { session.cloned() },
    }
}

fn call_identity(caller: &Arc<Caller>, request: &CallRequest, arguments: Map) -> CallIdentity {
    CallIdentity { caller: caller.clone(), method: request.method, name: request.name.clone(), arguments }
}

fn start_call(
    hub: &Hub,
    caller: &Arc<Caller>,
    request: &CallRequest,
    arguments: Map,
    options: DeliveryOptions,
) -> RunningCall {
    let client = client_request(request, options.features.log_level);
    let span = Span::remote(|name| request.meta.other.get(name)?.as_str());
    let outbox = Outbox::new(options);
    let cancel = CancellationToken::new();
    let result = {
        let hub = hub.clone();
        let caller = caller.clone();
        let outbox = outbox.clone();
        let cancel = cancel.clone();
        let method = request.method;
        let name = request.name.clone();
        async move {
            let observer_outbox = outbox.clone();
            let request = HubRequest {
                observer: Some(Arc::new(move |event| observer_outbox.observe(event))),
                elicitor: Some(outbox),
                client,
                span,
                cancel: Some(&cancel),
                ..HubRequest::new(caller, &name, arguments.into())
            };
            calls::run(&hub, method, request).await
        }
    };
    RunningCall { outbox, cancel, result: result.boxed() }
}

fn client_request(request: &CallRequest, log_level: Option<LogLevel>) -> Option<Arc<ClientRequest>> {
    let mut meta = request.meta.other.clone();
    meta.retain(|key, _| !key.starts_with("io.modelcontextprotocol/"));
    (!meta.is_empty() || log_level.is_some() || telemetry::is_tracing()).then(|| {
        let protocol_version = request.meta.version.as_ref().map(ToString::to_string);
        Arc::new(ClientRequest { method: request.method.as_str(), protocol_version, meta, log_level })
    })
}

/// Adds the result fields, and uses the error codes, of the stateless protocol versions.
fn adapt_for_stateless_client(result: &mut McpResult<Value>, method: CallMethod) {
    match result {
        Ok(result) => {
            if result.get("resultType").is_none() {
                result["resultType"] = "complete".into();
                if method == CallMethod::ReadResource {
                    result["ttlMs"] = 0.into();
                    result["cacheScope"] = "private".into();
                }
            }
            result["_meta"]["io.modelcontextprotocol/serverInfo"] = json!(convert::server_info());
        }
        Err(error) if error.code == ErrorCode::RESOURCE_NOT_FOUND => error.code = ErrorCode::INVALID_PARAMS,
        Err(_) => {}
    }
}
