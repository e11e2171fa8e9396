//! Writes a call's replies as an HTTP response: one JSON message, or a stream of server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use rmcp::model::ErrorCode;

use super::exchange::{Exchange, ExchangeReply};
use super::headers::{Accept, EVENT_STREAM, JSON};
use super::message::{self, RpcResponse};

/// Clients and proxies give up on a silent response, so a slow call sends a byte this often.
pub const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);

/// The replies of an exchange, with a keep-alive in each long pause.
pub struct ReplyStream {
    /// This is `None` only while the stream is being dropped.
    exchange: Option<Exchange>,
    /// In a session, a dropped connection does not cancel the call.
    outlives_connection: bool,
}

#[allow(clippy::large_enum_variant)] // It is nearly always a reply, and is never stored.
pub enum ReplyStreamItem {
    Reply(ExchangeReply),
    KeepAlive,
    End,
}

impl ReplyStream {
    pub fn new(exchange: Exchange, outlives_connection: bool) -> Self {
        Self { exchange: Some(exchange), outlives_connection }
    }

    pub async fn next(&mut self) -> ReplyStreamItem {
        let Some(exchange) = &mut self.exchange else { return ReplyStreamItem::End };
        match tokio::time::timeout(KEEP_ALIVE_INTERVAL, exchange.next()).await {
            Ok(Some(reply)) => ReplyStreamItem::Reply(reply),
            Ok(None) => ReplyStreamItem::End,
            Err(_) => ReplyStreamItem::KeepAlive,
        }
    }

    /// Chooses the form of the response by the first item, which has already been taken from the stream.
    pub fn into_http_response(self, first: ReplyStreamItem, accept: Accept) -> Response {
        let has_messages = match first {
            ReplyStreamItem::Reply(ExchangeReply::Response(response)) => return single_response(response, accept),
            ReplyStreamItem::End => return StatusCode::ACCEPTED.into_response(),
            ReplyStreamItem::Reply(ExchangeReply::Message(_)) => true,
            ReplyStreamItem::KeepAlive => self.exchange.as_ref().is_some_and(Exchange::may_send_messages),
        };
        let as_events = accept.events && (has_messages || !accept.json);
        let rest = futures::stream::unfold(self, async |mut replies| Some((replies.next().await, replies)));
        let items = futures::stream::iter([first]).chain(rest);
        // `scan` ends the body at the first item that has no chunk.
        let chunks = items.scan((), move |(), item| std::future::ready(item.into_chunk(as_events)));
        let headers = [
            (CONTENT_TYPE.as_str(), if as_events { EVENT_STREAM } else { JSON }),
            (CACHE_CONTROL.as_str(), "no-cache"),
            ("x-accel-buffering", "no"),
        ];
        (headers, Body::from_stream(chunks.map(Ok::<_, Infallible>))).into_response()
    }
}

impl Drop for ReplyStream {
    fn drop(&mut self) {
        let Some(mut exchange) = self.exchange.take() else { return };
        if self.outlives_connection && exchange.is_running() {
            tokio::spawn(async move { while exchange.next().await.is_some() {} });
        }
    }
}

impl ReplyStreamItem {
    fn into_chunk(self, as_events: bool) -> Option<Vec<u8>> {
        match self {
            Self::Reply(reply) if as_events => Some(sse_event(&reply.to_line())),
            Self::Reply(reply) => Some(reply.to_line()),
            // Clients ignore a comment in an event stream, and white space before JSON.
            Self::KeepAlive if as_events => Some(":\n\n".into()),
            Self::KeepAlive => Some("\n".into()),
            Self::End => None,
        }
    }
}

pub fn sse_event(json: &[u8]) -> Vec<u8> {
    [b"data: ", json.trim_ascii_end(), b"\n\n"].concat()
}

/// Builds an HTTP response whose body is just the JSON-RPC response.
pub fn single_response(response: RpcResponse, accept: Accept) -> Response {
    let body = message::to_line(&response);
    let json_content_type = [(CONTENT_TYPE, HeaderValue::from_static(JSON))];
    if response.error.is_some_and(|error| error.code == ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY) {
        (StatusCode::BAD_REQUEST, json_content_type, body).into_response()
    } else if accept.json {
        (json_content_type, body).into_response()
    } else {
        ([(CONTENT_TYPE, EVENT_STREAM)], sse_event(&body)).into_response()
    }
}
