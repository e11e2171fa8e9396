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
use super::session::{Routed, ServerSession};
use crate::domain::{Caller, Principal, Surface};
use crate::hub::Hub;
use crate::server::ServerState;

/// All anonymous clients share this token id, and with it one rate limit and one session limit.
const ANONYMOUS_TOKEN_ID: &str = "";

pub struct McpEndpoint {
    rmcp_service: StreamableHttpService<McpHandler, LocalSessionManager>,
    sessions: HttpSessions,
    handler: McpHandler,
    max_request_bytes: usize,
}

impl McpEndpoint {
    pub fn new(hub: &Hub, max_request_bytes: usize, stop: CancellationToken) -> Self {
        let sessions = HttpSessions::new();
        // `ServerState::check_origin` checks Host and Origin instead of rmcp.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .disable_allowed_origins()
            .with_json_response(true)
            .with_sse_retry(None)
            .with_max_request_body_bytes(max_request_bytes)
            .with_cancellation_token(stop);
        let handler = McpHandler::new(hub.clone(), None);
        let prototype = handler.clone();
        let rmcp_service =
            StreamableHttpService::new(move || Ok(prototype.for_new_session()), sessions.manager.clone(), config);
        Self { rmcp_service, sessions, handler, max_request_bytes }
    }

    /// Returns the session that the request names, if it names one.
    fn find_session(&self, token_id: &str, headers: &HeaderMap) -> Result<Option<Arc<ServerSession>>, Response> {
        let Some(id) = headers::session_id(headers) else { return Ok(None) };
        match self.sessions.find(token_id, id) {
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
        call: CallRequest,
    ) -> Response {
        let accept = Accept::from_headers(&parts.headers);
        let id = call.id.clone();
        let session = if call.is_stateless() { None } else { session };
        let has_session = session.is_some();
        if let Err(error) = check_call(&parts.headers, &call, has_session) {
            return (StatusCode::BAD_REQUEST, Json(RpcResponse::new(id, Err(error)))).into_response();
        }
        let mut replies = match Exchange::begin(&self.handler, caller, session, call, accept.events) {
            Ok(exchange) => ReplyStream::new(exchange, has_session),
            Err(error) => return single_response(RpcResponse::new(id, Err(error)), accept),
        };
        let first = replies.next().await;
        replies.into_http_response(first, accept)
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
    let (parts, body) = request.into_parts();
    server.check_origin(&parts.headers)?;
    let (token_id, caller) = identify_caller(&server, &parts.headers)?;
    let session = endpoint.find_session(&token_id, &parts.headers)?;
    let body =
        to_bytes(body, endpoint.max_request_bytes).await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE.into_response())?;

    if parts.method != Method::POST {
        let session_to_close =
            if parts.method == Method::DELETE { headers::session_id(&parts.headers).map(String::from) } else { None };
        let response = endpoint.forward_to_rmcp(caller, parts, body, true).await;
        if let Some(id) = &session_to_close
            && response.status().is_success()
        {
            endpoint.sessions.close(id).await;
        }
        return Ok(response);
    }

    check_media_types(&parts.headers)?;
    let message =
        IncomingMessage::parse(&body).map_err(|response| (StatusCode::BAD_REQUEST, Json(response)).into_response())?;
    let is_endless = matches!(&message, IncomingMessage::Other { method, .. } if method == "subscriptions/listen");
    // This is stored only if the message turns out to begin a session.
    let new_session = ServerSession::default();
    match session.as_deref().unwrap_or(&new_session).route(message) {
        Routed::Call(call) => Ok(endpoint.answer_call(caller, session, &parts, call).await),
        Routed::Handled => Ok(StatusCode::ACCEPTED.into_response()),
        Routed::ToRmcp => {
            let body = body.slice_ref(message::without_bom(&body));
            let response = endpoint.forward_to_rmcp(caller, parts, body, is_endless).await;
            if session.is_none()
                && let Some(id) = headers::session_id(response.headers())
            {
                endpoint.sessions.add(&token_id, id, Arc::new(new_session)).await;
            }
            Ok(response)
        }
    }
}

/// Authenticates the request and counts it against the rate limit. Returns the token's id and the caller.
fn identify_caller(server: &ServerState, headers: &HeaderMap) -> Result<(String, Arc<Caller>), Response> {
    if server.access.anonymous && !headers.contains_key("authorization") {
        server.check_rate_limit(ANONYMOUS_TOKEN_ID)?;
        let caller = Caller::on_surface(Principal::Anonymous, Surface::Mcp);
        return Ok((ANONYMOUS_TOKEN_ID.to_owned(), Arc::new(caller)));
    }
    let token = server.authenticate(headers)?;
    Ok((token.id.clone(), Arc::new(token.caller(Surface::Mcp))))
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
