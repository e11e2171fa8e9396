//! `/mcp`: who calls, which session a request belongs to, and the form of its response.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{SessionManager, StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use super::McpHandler;
use super::exchange::{Exchange, ExchangeReply};
use super::headers::{self, Accept, EVENT_STREAM, JSON};
use super::message::{self, CallRequest, IncomingMessage};
use super::session::{Routed, ServerSession};
use crate::clock::{self, Millis};
use crate::domain::{Caller, Principal, Surface};
use crate::hub::Hub;
use crate::server::ServerState;

/// An editor's session lies idle overnight.
const IDLE_SESSION: Millis = 24 * 3600 * 1000;
const SESSIONS_FOR_EACH_TOKEN: usize = 256;
/// Clients and proxies give up on a response that stays silent, so a slow call sends a byte this often.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

pub struct McpEndpoint {
    service: StreamableHttpService<McpHandler, LocalSessionManager>,
    manager: Arc<LocalSessionManager>,
    mcp: McpHandler,
    largest_request: usize,
    /// Each token's sessions, oldest first. Anonymous clients have the empty id.
    by_token: Mutex<HashMap<String, Vec<OpenSession>>>,
}

struct OpenSession {
    id: String,
    used: Millis,
    session: Arc<ServerSession>,
}

impl McpEndpoint {
    pub fn new(hub: &Hub, largest_request: usize, stop: CancellationToken) -> Self {
        let mut manager = LocalSessionManager::default();
        // rmcp does not see calls, so it cannot tell when a session is idle.
        manager.session_config.keep_alive = None;
        manager.session_config.sse_retry = None;
        let manager = Arc::new(manager);
        // `guard` checks Host and Origin for every route.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .disable_allowed_origins()
            .with_json_response(true)
            .with_sse_retry(None)
            .with_max_request_body_bytes(largest_request)
            .with_cancellation_token(stop);
        let mcp = McpHandler::new(hub.clone(), None);
        let for_each_session = mcp.clone();
        let service =
            StreamableHttpService::new(move || Ok(for_each_session.for_new_session()), manager.clone(), config);
        Self { service, manager, mcp, largest_request, by_token: Mutex::default() }
    }

    fn find(&self, token: &str, id: &str) -> Option<Arc<ServerSession>> {
        let now = clock::now();
        let mut by_token = self.by_token.lock();
        let open = by_token.get_mut(token)?.iter_mut().find(|open| open.id == id && now - open.used < IDLE_SESSION)?;
        open.used = now;
        Some(open.session.clone())
    }

    /// Past the limit the token's oldest session ends. Its client, if it is still there, begins another.
    async fn add(&self, token: &str, id: &str, session: Arc<ServerSession>) {
        let now = clock::now();
        let oldest = {
            let mut by_token = self.by_token.lock();
            let own = by_token.entry(token.to_owned()).or_default();
            own.push(OpenSession { id: id.to_owned(), used: now, session });
            (own.len() > SESSIONS_FOR_EACH_TOKEN).then(|| own[0].id.clone())
        };
        self.end_sessions(|open| now - open.used >= IDLE_SESSION || Some(&open.id) == oldest.as_ref()).await;
    }

    async fn end_sessions(&self, is_over: impl Fn(&OpenSession) -> bool) {
        let mut ended = Vec::new();
        for own in self.by_token.lock().values_mut() {
            ended.extend(own.extract_if(.., |open| is_over(open)));
        }
        for OpenSession { id, session, .. } in ended {
            session.cancel_calls();
            _ = self.manager.close_session(&id.into()).await;
        }
    }

    async fn call(
        &self,
        caller: Arc<Caller>,
        session: Option<Arc<ServerSession>>,
        parts: &Parts,
        call: CallRequest,
    ) -> Response {
        let accept = Accept::of(&parts.headers);
        let id = call.id.clone();
        let is_stateless = call.is_stateless();
        let session = session.filter(|_| !is_stateless);
        let checked =
            headers::check_against_body(&parts.headers, &call).and_then(|()| call.check_meta(session.is_some()));
        if let Err(error) = checked {
            return (StatusCode::BAD_REQUEST, Json(message::RpcResponse::new(id, Err(error)))).into_response();
        }
        let outlives_connection = session.is_some();
        let mut replies = match Exchange::begin(&self.mcp, caller, session, call, accept.events) {
            Ok(exchange) => Replies { exchange: Some(exchange), outlives_connection },
            Err(error) => return whole(message::RpcResponse::new(id, Err(error)), accept),
        };
        let first = match replies.next().await {
            Next::Reply(ExchangeReply::Response(response)) => return whole(response, accept),
            Next::End => return StatusCode::ACCEPTED.into_response(),
            first => first,
        };
        let has_messages =
            matches!(first, Next::Reply(_)) || replies.exchange.as_ref().is_some_and(Exchange::may_send_messages);
        let as_events = accept.events && (has_messages || !accept.json);
        let rest = futures::stream::unfold(replies, async |mut replies| Some((replies.next().await, replies)));
        let chunks = futures::stream::iter([first])
            .chain(rest)
            .scan((), move |(), next| std::future::ready(next.chunk(as_events).map(Ok::<_, Infallible>)));
        let kind = if as_events { EVENT_STREAM } else { JSON };
        let headers =
            [(CONTENT_TYPE.as_str(), kind), (CACHE_CONTROL.as_str(), "no-cache"), ("x-accel-buffering", "no")];
        (headers, Body::from_stream(chunks)).into_response()
    }

    /// rmcp insists on a client that takes both forms, and chooses one itself.
    async fn pass_to_rmcp(&self, caller: Arc<Caller>, mut parts: Parts, body: Bytes, is_endless: bool) -> Response {
        let accept = Accept::of(&parts.headers);
        parts.headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        parts.extensions.insert(caller);
        let response =
            Box::pin(self.service.handle(Request::from_parts(parts, Body::from(body)))).await.into_response();
        let to_json = !accept.events && !is_endless && headers::has_content_type(response.headers(), EVENT_STREAM);
        let to_events =
            !accept.json && response.status().is_success() && headers::has_content_type(response.headers(), JSON);
        if !to_json && !to_events {
            return response;
        }
        let (mut parts, body) = response.into_parts();
        let body = if to_json {
            let events = sse_stream::SseStream::new(body)
                .filter_map(|event| std::future::ready(event.ok().and_then(|event| event.data)));
            events.collect::<Vec<_>>().await.pop().unwrap_or_default().into_bytes()
        } else {
            event(&to_bytes(body, usize::MAX).await.unwrap_or_default())
        };
        parts.headers.remove(CONTENT_LENGTH);
        parts.headers.insert(CONTENT_TYPE, HeaderValue::from_static(if to_json { JSON } else { EVENT_STREAM }));
        Response::from_parts(parts, body.into())
    }
}

struct Replies {
    exchange: Option<Exchange>,
    /// In a session, a dropped connection is no cancel.
    outlives_connection: bool,
}

#[allow(clippy::large_enum_variant)] // It is nearly always a reply, and is never stored.
enum Next {
    Reply(ExchangeReply),
    Silence,
    End,
}

impl Replies {
    async fn next(&mut self) -> Next {
        let Some(exchange) = &mut self.exchange else { return Next::End };
        match tokio::time::timeout(KEEP_ALIVE, exchange.next()).await {
            Ok(reply) => reply.map_or(Next::End, Next::Reply),
            Err(_) => Next::Silence,
        }
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        if let Some(mut exchange) = self.exchange.take().filter(|own| self.outlives_connection && own.is_running()) {
            tokio::spawn(async move { while exchange.next().await.is_some() {} });
        }
    }
}

impl Next {
    fn chunk(self, as_events: bool) -> Option<Vec<u8>> {
        match self {
            Self::Reply(reply) if as_events => Some(event(&reply.to_line())),
            Self::Reply(reply) => Some(reply.to_line()),
            // A comment in an event stream, and white space before JSON.
            Self::Silence => Some(if as_events { ":\n\n" } else { "\n" }.into()),
            Self::End => None,
        }
    }
}

fn event(json: &[u8]) -> Vec<u8> {
    [b"data: ", json.trim_ascii_end(), b"\n\n"].concat()
}

fn whole(response: message::RpcResponse, accept: Accept) -> Response {
    let body = message::to_line(&response);
    match response.error.map(|error| error.code) {
        Some(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY) => {
            (StatusCode::BAD_REQUEST, [(CONTENT_TYPE, HeaderValue::from_static(JSON))], body).into_response()
        }
        _ if accept.json => ([(CONTENT_TYPE, HeaderValue::from_static(JSON))], body).into_response(),
        _ => ([(CONTENT_TYPE, EVENT_STREAM)], event(&body)).into_response(),
    }
}

fn session_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("mcp-session-id").map(|id| id.to_str().unwrap_or_default())
}

pub(in crate::server) async fn handle(
    State(server): State<Arc<ServerState>>,
    request: Request,
) -> Result<Response, Response> {
    let endpoint = &server.mcp;
    let (parts, body) = request.into_parts();
    server.check_origin(&parts.headers)?;
    let (token, caller) = if server.access.anonymous && !parts.headers.contains_key("authorization") {
        server
            .check_rate_limit("")
            .map(|()| (String::new(), Arc::new(Caller::on_surface(Principal::Anonymous, Surface::Mcp))))?
    } else {
        server.authenticate(&parts.headers).map(|token| (token.id.clone(), Arc::new(token.caller(Surface::Mcp))))?
    };
    let unknown = || (StatusCode::NOT_FOUND, "there is no such session: begin a new one").into_response();
    let known = session_id(&parts.headers).map(|id| endpoint.find(&token, id).ok_or_else(unknown)).transpose()?;
    let body =
        to_bytes(body, endpoint.largest_request).await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE.into_response())?;

    if parts.method != Method::POST {
        let deleted = session_id(&parts.headers).filter(|_| parts.method == Method::DELETE).map(String::from);
        let response = endpoint.pass_to_rmcp(caller, parts, body, true).await;
        if deleted.is_some() && response.status().is_success() {
            endpoint.end_sessions(|open| Some(&open.id) == deleted.as_ref()).await;
        }
        return Ok(response);
    }
    if let Accept { json: false, events: false } = Accept::of(&parts.headers) {
        return Err((StatusCode::NOT_ACCEPTABLE, format!("Accept must allow {JSON} or {EVENT_STREAM}")).into_response());
    }
    if !headers::has_content_type(&parts.headers, JSON) {
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("Content-Type must be {JSON}")).into_response());
    }
    let message =
        IncomingMessage::parse(&body).map_err(|response| (StatusCode::BAD_REQUEST, Json(response)).into_response())?;
    let is_endless = matches!(&message, IncomingMessage::Other { method, .. } if method == "subscriptions/listen");
    let new = ServerSession::default();
    match known.as_deref().unwrap_or(&new).route(message) {
        Routed::Call(call) => Ok(endpoint.call(caller, known, &parts, call).await),
        Routed::Handled => Ok(StatusCode::ACCEPTED.into_response()),
        Routed::ToRmcp => {
            let body = body.slice_ref(message::without_bom(&body));
            let response = endpoint.pass_to_rmcp(caller, parts, body, is_endless).await;
            if let Some(id) = session_id(response.headers()).filter(|_| known.is_none()) {
                endpoint.add(&token, id, Arc::new(new)).await;
            }
            Ok(response)
        }
    }
}
