//! Streamable HTTP. Each message is a POST, whose response is JSON or a stream of events.
//!
//! Before protocol version 2026-07-28 there is also a session id, a GET stream for messages that belong to no request,
//! and resuming a stream with `Last-Event-ID`.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::{FutureExt, StreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode};
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

use super::events::{EVENT_STREAM, EventStream, message_of, read_events};
use super::http::{HttpEndpoint, read_body};
use super::{ClientTransport, SendOptions, mirrored_headers};
use crate::backoff::Backoff;
use crate::connector::errors::{RequestError, connection_closed};
use crate::connector::inbox::Inbox;
use crate::connector::message;
use crate::error::{Error, root_cause};
use crate::value::Value;

const SESSION_ID: &str = "mcp-session-id";
const PROTOCOL_VERSION: &str = "mcp-protocol-version";
/// The delay before a stream is opened again, unless the server names one.
const RECONNECT_DELAY: Duration = Duration::from_secs(1);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(30);
/// Some servers send no headers until they have an event.
const FIRST_STREAM_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a finished stream or a closing session is waited for.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(in crate::connector) struct StreamableHttpTransport {
    endpoint: Arc<HttpEndpoint>,
    session_id: OnceLock<HeaderValue>,
    negotiated_version: SetOnce<HeaderValue>,
    /// Set once the server has answered the first request for the GET stream, or that has been waited for.
    stream_answered: SetOnce<()>,
}

/// How far a stream of events has been read.
#[derive(Default)]
struct StreamPosition {
    last_event_id: Option<String>,
    retry_delay: Option<Duration>,
}

impl StreamableHttpTransport {
    pub fn new(endpoint: Arc<HttpEndpoint>) -> Self {
        Self {
            endpoint,
            session_id: OnceLock::new(),
            negotiated_version: SetOnce::new(),
            stream_answered: SetOnce::new(),
        }
    }

    fn session_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if let Some(id) = self.session_id.get() {
            headers.insert(SESSION_ID, id.clone());
        }
        if let Some(version) = self.negotiated_version.get() {
            headers.insert(PROTOCOL_VERSION, version.clone());
        }
        headers
    }

    async fn post(&self, message: &Value, options: SendOptions<'_>) -> Result<Response, RequestError> {
        let mut headers = self.session_headers();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let stateless_version = message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
        if let Some(version) = stateless_version.and_then(|version| HeaderValue::try_from(version).ok()) {
            headers.insert(PROTOCOL_VERSION, version);
            mirrored_headers::add(&mut headers, message, options.header_params);
        }
        let url = &self.endpoint.url;
        let build = |client: &reqwest::Client| client.post(url.clone()).headers(headers.clone()).json(message);
        self.endpoint.send(options.deadline, build).await
    }

    async fn open_stream(&self, position: &StreamPosition) -> Result<EventStream, RequestError> {
        let build = |client: &reqwest::Client| {
            let request = client.get(self.endpoint.url.clone()).headers(self.session_headers());
            match &position.last_event_id {
                Some(id) => request.header(ACCEPT, EVENT_STREAM).header("last-event-id", id),
                None => request.header(ACCEPT, EVENT_STREAM),
            }
        };
        let response = self.endpoint.send(None, build).await?;
        if !is_event_stream(&response) {
            return Err(RequestError::Status(StatusCode::METHOD_NOT_ALLOWED, None));
        }
        Ok(read_events(response))
    }

    /// Reads events until request `id` has its response. A stream that ends early is resumed if the server allows it.
    async fn read_response_stream(&self, mut events: EventStream, id: u64, inbox: &Inbox) -> Result<(), RequestError> {
        let mut position = StreamPosition::default();
        loop {
            let ending = read_stream(&mut events, &mut position, Some(id), inbox).await;
            if !inbox.is_pending(id) {
                finish_in_background(events);
                return Ok(());
            }
            let lost = || RequestError::Lost(ending.clone());
            if position.last_event_id.is_none() || self.negotiated_version.get().is_none() {
                return Err(lost());
            }
            sleep(position.retry_delay.unwrap_or(RECONNECT_DELAY)).await;
            events = Box::pin(self.open_stream(&position)).await.map_err(|_| lost())?;
        }
    }
}

#[async_trait]
impl ClientTransport for StreamableHttpTransport {
    async fn send(&self, message: &Value, options: SendOptions<'_>, inbox: &Inbox) -> Result<(), RequestError> {
        // A server may ask its question about a call on the GET stream, and drops it if that is not open yet.
        if !self.stream_answered.initialized() && message["method"] == "tools/call" && self.has_session_id() {
            _ = timeout(FIRST_STREAM_TIMEOUT, self.stream_answered.wait()).await;
            _ = self.stream_answered.set(());
        }
        let response = self.post(message, options).await?;
        if message["method"] == "initialize"
            && let Some(session_id) = response.headers().get(SESSION_ID)
        {
            _ = self.session_id.set(session_id.clone());
        }
        let request_id = message["id"].as_u64().filter(|_| message["method"].is_string());
        let Some(id) = request_id.filter(|_| response.status() != StatusCode::ACCEPTED) else { return Ok(()) };
        if is_event_stream(&response) {
            return self.read_response_stream(read_events(response), id, inbox).await;
        }
        let body = read_body(response).await?;
        inbox.receive(&body, Some(id));
        if inbox.is_pending(id) {
            let not_a_response = || Error::failed("the server's answer is not a JSON-RPC response to the request");
            return Err(RequestError::Failed(message::parse(&body).err().unwrap_or_else(not_a_response)));
        }
        Ok(())
    }

    /// Keeps the GET stream open. It returns if a stream that once worked is refused, since the session is then gone.
    async fn receive(&self, inbox: &Inbox) {
        self.negotiated_version.wait().await;
        let mut position = StreamPosition::default();
        let mut backoff = Backoff::new(RECONNECT_DELAY, MAX_RECONNECT_DELAY);
        let mut was_open = false;
        loop {
            let opened = self.open_stream(&position).await;
            _ = self.stream_answered.set(());
            match opened {
                Ok(mut events) => {
                    was_open = true;
                    backoff.reset();
                    read_stream(&mut events, &mut position, None, inbox).await;
                }
                Err(RequestError::Status(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST, _)) if was_open => return,
                // The stream is optional.
                Err(RequestError::Status(..)) if !was_open => std::future::pending().await,
                Err(_) => {}
            }
            sleep(backoff.next_delay().max(position.retry_delay.unwrap_or_default())).await;
        }
    }

    async fn close(&self) -> Error {
        if self.has_session_id() {
            let build =
                |client: &reqwest::Client| client.delete(self.endpoint.url.clone()).headers(self.session_headers());
            _ = timeout(CLOSE_TIMEOUT, self.endpoint.send(None, build)).await;
        }
        connection_closed()
    }

    fn set_negotiated_version(&self, version: &str) {
        if let Ok(version) = HeaderValue::try_from(version) {
            _ = self.negotiated_version.set(version);
        }
    }

    fn has_session_id(&self) -> bool {
        self.session_id.get().is_some()
    }

    fn is_streamable_http(&self) -> bool {
        true
    }
}

fn is_event_stream(response: &Response) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(EVENT_STREAM.as_bytes()))
}

/// Reads events until the stream ends or request `stream_of` has its response. Returns why the stream ended.
async fn read_stream(
    events: &mut EventStream,
    position: &mut StreamPosition,
    stream_of: Option<u64>,
    inbox: &Inbox,
) -> Error {
    while stream_of.is_none_or(|id| inbox.is_pending(id)) {
        let event = match events.next().await {
            Some(Ok(event)) => event,
            Some(Err(error)) => return Error::failed(root_cause(&error)),
            None => break,
        };
        if let Some(message) = message_of(&event) {
            inbox.receive(message, stream_of);
        }
        position.last_event_id = event.id.or(position.last_event_id.take());
        position.retry_delay = event.retry.map(Duration::from_millis).or(position.retry_delay);
    }
    Error::failed("the server ended its answer before the result")
}

/// A TCP connection can be used again only if its response is read to the end.
fn finish_in_background(mut events: EventStream) {
    if !matches!(events.next().now_or_never(), Some(None)) {
        tokio::spawn(timeout(CLOSE_TIMEOUT, events.count()));
    }
}
