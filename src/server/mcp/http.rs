//! `/mcp`, the streamable HTTP transport: authenticates a request, finds its session, and routes its message.
#![allow(clippy::result_large_err)] // The error is the response.

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use super::exchange::Exchange;
use super::handler::McpHandler;
use super::headers::{self, Accept, EVENT_STREAM, JSON};
use super::http_response::{ReplyStream, single_response, sse_event};
use super::http_sessions::HttpSessions;
use super::message::{self, CallRequest, IncomingMessage, RpcResponse};
use super::parked;
use super::replica_message::ReplicaMessage;
use super::replicas::Replicas;
use super::session::{Routed, ServerSession};
use super::sse_sessions::SseSessions;
use super::stored_session::{AnySession, SettingsChange};
use crate::domain::{Caller, Principal, Surface};
use crate::error::Error;
use crate::hub::Hub;
use crate::server::ServerState;
use crate::server::auth::until_revoked;
use crate::server::errors::error_response;
use crate::server::trace_context;
use crate::telemetry::TRACEPARENT;
use crate::value::Value;

/// All anonymous clients share this token id, and with it one rate limit and one session limit.
const ANONYMOUS_TOKEN_ID: &str = "";

pub struct McpEndpoint {
    rmcp_service: StreamableHttpService<McpHandler, LocalSessionManager>,
    sessions: Arc<HttpSessions>,
    replicas: Arc<Replicas>,
    handler: McpHandler,
    pub(super) sse_sessions: Arc<SseSessions>,
    pub(super) max_request_bytes: usize,
    /// Ends the streams.
    pub(super) stop: CancellationToken,
}

struct Client {
    token_id: String,
    caller: Arc<Caller>,
    session: Option<Arc<ServerSession>>,
}

impl McpEndpoint {
    pub fn new(hub: &Hub, max_request_bytes: usize, stop: CancellationToken) -> Self {
        let sessions = Arc::new(HttpSessions::new(hub.store().clone()));
        // `ServerState::check_origin` checks Host and Origin instead of rmcp.
        let mut config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .disable_allowed_origins()
            .with_json_response(true)
            .with_sse_retry(None)
            .with_max_request_body_bytes(max_request_bytes)
            .with_cancellation_token(stop.clone());
        let handler = McpHandler::new(hub.clone(), None);
        let sse_sessions = Arc::<SseSessions>::default();
        let replicas = Arc::new(Replicas::new(handler.clone(), sessions.clone(), sse_sessions.clone()));
        if hub.store().is_shared() {
            config.session_store = Some(Arc::new(AnySession));
            tokio::spawn(stop.clone().run_until_cancelled_owned(replicas.clone().receive_messages()));
        }
        let prototype = handler.clone();
        let rmcp_service = StreamableHttpService::new(move || Ok(prototype.clone()), sessions.manager.clone(), config);
        Self { rmcp_service, sessions, replicas, handler, sse_sessions, max_request_bytes, stop }
    }

    /// Returns the session that the request names, if it names one.
    async fn find_session(&self, token_id: &str, headers: &HeaderMap) -> Result<Option<Arc<ServerSession>>, Response> {
        let Some(id) = headers::session_id(headers) else { return Ok(None) };
        match self.sessions.find(token_id, id).await.map_err(unavailable)? {
            Some(session) => Ok(Some(session)),
            None => {
                Err((StatusCode::NOT_FOUND, "there is no such session: start a new one with `initialize`")
                    .into_response())
            }
        }
    }

    async fn answer_call(
        &self,
        caller: Arc<Caller>,
        session: Option<Arc<ServerSession>>,
        parts: &Parts,
        body: &[u8],
        mut call: CallRequest,
    ) -> Response {
        if !call.meta.other.contains_key(TRACEPARENT) {
            let fields = trace_context::from_headers(&parts.headers).fields();
            call.meta.other.extend(fields.into_iter().map(|(name, value)| (name, value.into())));
        }
        let accept = Accept::from_headers(&parts.headers);
        let id = call.id.clone();
        let session = if call.is_stateless() { None } else { session };
        let has_session = session.is_some();
        if let Err(error) = check_call(&parts.headers, &call, has_session) {
            return (StatusCode::BAD_REQUEST, Json(RpcResponse::new(id, Err(error)))).into_response();
        }
        let store = self.handler.hub.store();
        let exchange = match call.request_state.as_deref().and_then(|state| parked::other_owner(store, state)) {
            None => Exchange::begin(&self.handler, caller, session, call, accept.events),
            Some(owner) => {
                let body = String::from_utf8_lossy(body).into();
                let result = self.replicas.clone().resume_on(owner.into(), Caller::clone(&caller), body);
                Ok(Exchange::relay(&self.handler, caller, call, Box::pin(result)))
            }
        };
        let mut replies = match exchange {
            Ok(exchange) => ReplyStream::new(exchange, has_session),
            Err(error) => return single_response(RpcResponse::new(id, Err(error)), accept),
        };
        let first = replies.next().await;
        replies.into_http_response(first, accept)
    }

    /// Answers a POST that is not a call.
    async fn answer_message(
        &self,
        Client { token_id, caller, session }: Client,
        mut parts: Parts,
        body: &Bytes,
        message: IncomingMessage<'_>,
    ) -> Result<Response, Error> {
        let store = self.handler.hub.store();
        let session_id = headers::session_id(&parts.headers).map(String::from);
        let shared_id = session_id.as_ref().filter(|_| store.is_shared());
        if let Some(id) = shared_id.filter(|_| concerns_running_call(&message)) {
            let body = String::from_utf8_lossy(body).into();
            store.send_to_other_replicas(&ReplicaMessage::FromClient { session_id: id.clone(), body })?;
        }
        let change = shared_id.zip(SettingsChange::of(&message));
        let is_endless = matches!(&message, IncomingMessage::Other { method, .. } if method == "subscriptions/listen");
        // A new one is kept only if the message turns out to begin a session.
        let session = session.unwrap_or_default();
        if !matches!(session.route(message), Routed::ToRmcp) {
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        parts.extensions.insert(session.clone());
        let body = body.slice_ref(message::without_bom(body));
        let response = self.forward_to_rmcp(caller, parts, body, is_endless).await;
        if is_endless {
            return Ok(self.end_when_revoked(response, token_id));
        }
        if let Some((id, change)) = change {
            let (parts, body) = response.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
            if has_result(&body) {
                self.sessions.save(&token_id, id, change).await?;
            }
            return Ok(Response::from_parts(parts, body.into()));
        }
        if session_id.is_none()
            && let Some(id) = headers::session_id(response.headers())
        {
            self.sessions.add(&token_id, id, session).await?;
        }
        Ok(response)
    }

    /// A stream of notifications would otherwise outlast its token.
    fn end_when_revoked(&self, response: Response, token_id: String) -> Response {
        if token_id == ANONYMOUS_TOKEN_ID || !headers::has_content_type(response.headers(), EVENT_STREAM) {
            return response;
        }
        let revoked = until_revoked(self.handler.hub.clone(), token_id);
        response.map(|body| Body::from_stream(body.into_data_stream().take_until(revoked)))
    }

    /// rmcp requires a client that accepts both JSON and event streams, and chooses between them itself. So this
    /// claims to accept both, and converts the response if it has to. An endless stream cannot be converted.
    async fn forward_to_rmcp(&self, caller: Arc<Caller>, mut parts: Parts, body: Bytes, is_endless: bool) -> Response {
        let accept = Accept::from_headers(&parts.headers);
        parts.headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        parts.extensions.insert(caller);
        let response =
            Box::pin(self.rmcp_service.handle(Request::from_parts(parts, Body::from(body)))).await.into_response();
        let convert_to_json =
            !accept.events && !is_endless && headers::has_content_type(response.headers(), EVENT_STREAM);
        let convert_to_events =
            !accept.json && response.status().is_success() && headers::has_content_type(response.headers(), JSON);
        if !convert_to_json && !convert_to_events {
            return response;
        }
        let (mut parts, body) = response.into_parts();
        let (content_type, body) = if convert_to_json {
            // The last event is the JSON-RPC response.
            let events = sse_stream::SseStream::new(body)
                .filter_map(|event| std::future::ready(event.ok().and_then(|event| event.data)));
            let last_event = events.collect::<Vec<_>>().await.pop();
            (JSON, last_event.unwrap_or_default().into_bytes())
        } else {
            let json = to_bytes(body, usize::MAX).await.unwrap_or_default();
            (EVENT_STREAM, sse_event(&json))
        };
        parts.headers.remove(CONTENT_LENGTH);
        parts.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        Response::from_parts(parts, body.into())
    }
}

pub(in crate::server) async fn handle(
    State(server): State<Arc<ServerState>>,
    request: Request,
) -> Result<Response, Response> {
    let endpoint = &server.mcp;
    let (mut parts, body) = request.into_parts();
    server.check_origin(&parts.headers)?;
    let (token_id, caller) = identify_caller(&server, &parts.headers)?;
    let session = endpoint.find_session(&token_id, &parts.headers).await?;
    let body = server.read_body(&parts.headers, to_bytes(body, endpoint.max_request_bytes)).await?;
    let body = body.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE.into_response())?;

    if parts.method != Method::POST {
        let session_to_close =
            if parts.method == Method::DELETE { headers::session_id(&parts.headers).map(String::from) } else { None };
        parts.extensions.insert(session.unwrap_or_default());
        let response = endpoint.forward_to_rmcp(caller, parts, body, true).await;
        if let Some(id) = &session_to_close
            && response.status().is_success()
        {
            endpoint.sessions.close(&token_id, id).await.map_err(unavailable)?;
        }
        return Ok(endpoint.end_when_revoked(response, token_id));
    }

    check_media_types(&parts.headers)?;
    match IncomingMessage::parse(&body).map_err(|error| (StatusCode::BAD_REQUEST, Json(error)).into_response())? {
        IncomingMessage::Call(call) => Ok(endpoint.answer_call(caller, session, &parts, &body, call).await),
        message => {
            let client = Client { token_id, caller, session };
            Box::pin(endpoint.answer_message(client, parts, &body, message)).await.map_err(unavailable)
        }
    }
}

fn concerns_running_call(message: &IncomingMessage) -> bool {
    match message {
        IncomingMessage::Other { method, .. } => method == "notifications/cancelled",
        IncomingMessage::Response { .. } => true,
        IncomingMessage::Call(_) => false,
    }
}

/// Whether a response, as JSON or as events, reports success.
fn has_result(body: &[u8]) -> bool {
    let lines = body.split(|byte| *byte == b'\n').map(|line| line.strip_prefix(b"data:").unwrap_or(line));
    lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok()).any(|message| message.get("result").is_some())
}

fn unavailable(error: Error) -> Response {
    error_response(StatusCode::SERVICE_UNAVAILABLE, &error)
}

/// Authenticates the request and counts it against the rate limit. Returns the token's id and the caller.
fn identify_caller(server: &ServerState, headers: &HeaderMap) -> Result<(String, Arc<Caller>), Response> {
    if server.access.anonymous && !headers.contains_key("authorization") {
        server.check_rate_limit(ANONYMOUS_TOKEN_ID)?;
        let caller = Caller::on_surface(Principal::Anonymous, Surface::Mcp);
        return Ok((ANONYMOUS_TOKEN_ID.to_owned(), Arc::new(caller)));
    }
    let (token_id, caller) = server.authenticate_for_mcp(headers)?;
    Ok((token_id, Arc::new(caller)))
}

fn check_media_types(headers: &HeaderMap) -> Result<(), Response> {
    let accept = Accept::from_headers(headers);
    if !accept.json && !accept.events {
        return Err((StatusCode::NOT_ACCEPTABLE, format!("Accept must allow {JSON} or {EVENT_STREAM}")).into_response());
    }
    if !headers::has_content_type(headers, JSON) {
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("Content-Type must be {JSON}")).into_response());
    }
    Ok(())
}

fn check_call(headers: &HeaderMap, call: &CallRequest, has_session: bool) -> message::McpResult<()> {
    headers::check_against_body(headers, call)?;
    call.check_meta(has_session)
}
