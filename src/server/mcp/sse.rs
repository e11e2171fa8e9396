//! The HTTP+SSE transport of protocol version 2024-11-05: a client keeps a stream open, and posts to `/messages`.
#![allow(clippy::result_large_err)] // The error is the response.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde::Deserialize;
use tokio::sync::mpsc;

use super::connection::{Connection, MAX_QUEUED_LINES};
use super::headers::EVENT_STREAM;
use super::http_response::{KEEP_ALIVE_INTERVAL, sse_event};
use super::message::IncomingMessage;
use super::parked;
use super::replica_message::ReplicaMessage;
use crate::domain::{Caller, Surface};
use crate::error::{Error, Result};
use crate::server::ServerState;
use crate::server::auth::until_revoked;
use crate::server::errors::error_response;
use crate::store::Store;

const MEMORY_TOOLS: [&str; 4] = ["capture_thought", "search_thoughts", "browse_recent", "get_stats"];
const MAX_QUEUED_MESSAGES: usize = 256;

#[derive(Deserialize)]
pub struct MessageQuery {
    session_id: String,
}

pub(in crate::server) async fn open(
    State(server): State<Arc<ServerState>>,
    headers: HeaderMap,
) -> Result<Response, Response> {
    open_stream(&server, &headers, None)
}

pub(in crate::server) async fn open_for_memory(
    State(server): State<Arc<ServerState>>,
    headers: HeaderMap,
) -> Result<Response, Response> {
    open_stream(&server, &headers, Some(&MEMORY_TOOLS))
}

fn open_stream(
    server: &ServerState,
    headers: &HeaderMap,
    route_tools: Option<&'static [&'static str]>,
) -> Result<Response, Response> {
    server.check_origin(headers)?;
    let token = server.authenticate(headers)?;
    let id = parked::new_request_state(server.hub.store());
    let (inbox, messages) = mpsc::channel(MAX_QUEUED_MESSAGES);
    let session = server.mcp.sse_sessions.add(&token.id, &id, inbox).ok_or_else(|| {
        error_response(StatusCode::TOO_MANY_REQUESTS, &Error::failed("the token has too many open streams"))
    })?;

    let (output, lines) = mpsc::channel(MAX_QUEUED_LINES);
    let caller = Caller { route_tools, ..token.caller(Surface::Mcp) };
    let (connection, serving) = Connection::open(&server.hub, caller, output, server.mcp.stop.child_token());
    tokio::spawn(serving);
    tokio::spawn(read_messages(messages, connection));

    let endpoint = format!("event: endpoint\ndata: /messages?session_id={id}\n\n").into_bytes();
    let events = stream::unfold((lines, session), async |(mut lines, session)| {
        let event = match tokio::time::timeout(KEEP_ALIVE_INTERVAL, lines.recv()).await {
            Ok(line) => [b"event: message\n".into(), sse_event(&line?)].concat(),
            Err(_) => b":\n\n".into(),
        };
        Some((event, (lines, session)))
    });
    let events = stream::iter([endpoint]).chain(events);
    let events = events.take_until(until_revoked(server.hub.clone(), token.id));
    let events = events.take_until(server.mcp.stop.clone().cancelled_owned());
    let headers = [("content-type", EVENT_STREAM), ("cache-control", "no-cache"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response())
}

/// No answer can reach a client whose stream has closed, so its calls are cancelled then.
async fn read_messages(mut messages: mpsc::Receiver<Vec<u8>>, mut connection: Connection) {
    while let Some(line) = messages.recv().await
        && connection.receive(&line).await.is_some()
    {}
    connection.session().abandon_requests();
    connection.session().cancel_calls();
}

pub(in crate::server) async fn receive(
    State(server): State<Arc<ServerState>>,
    headers: HeaderMap,
    Query(MessageQuery { session_id }): Query<MessageQuery>,
    body: Body,
) -> Result<StatusCode, Response> {
    server.check_origin(&headers)?;
    let token = server.authenticate(&headers)?;
    let body = server.read_body(&headers, to_bytes(body, server.mcp.max_request_bytes)).await?;
    let body = body.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE.into_response())?;
    IncomingMessage::parse(&body).map_err(|error| (StatusCode::BAD_REQUEST, Json(error)).into_response())?;
    // In valid JSON, a line break is only ever white space.
    let line = String::from_utf8_lossy(&body).replace(['\n', '\r'], " ");

    let is_delivered = match server.mcp.sse_sessions.inbox(&token.id, &session_id) {
        Some(inbox) => inbox.send(line.into_bytes()).await.is_ok(),
        None => send_to_owner(server.hub.store(), token.id, &session_id, line)
            .map_err(|error| error_response(StatusCode::SERVICE_UNAVAILABLE, &error))?,
    };
    if !is_delivered {
        return Err((StatusCode::NOT_FOUND, "there is no such session: open a new stream").into_response());
    }
    Ok(StatusCode::ACCEPTED)
}

/// Returns false unless the session began on another replica that is still running.
fn send_to_owner(store: &Store, token_id: String, session_id: &str, body: String) -> Result<bool> {
    let Some(owner) = parked::other_owner(store, session_id) else { return Ok(false) };
    if !store.replicas()?.iter().any(|replica| replica == owner) {
        return Ok(false);
    }
    store.send_to_replica(owner, &ReplicaMessage::ForSseSession { token_id, session_id: session_id.into(), body })?;
    Ok(true)
}
