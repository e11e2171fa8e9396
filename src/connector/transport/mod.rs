//! The ways in which messages reach a server: stdio, Streamable HTTP, and the older HTTP+SSE.

mod events;
mod http;
mod mirrored_headers;
mod sse;
mod stdio;
mod streamable;

use std::time::Instant;

use async_trait::async_trait;
pub(super) use http::HttpEndpoint;
pub(super) use mirrored_headers::HeaderParams;
pub(super) use sse::SseTransport;
pub(super) use stdio::StdioTransport;
pub(super) use streamable::StreamableHttpTransport;

use super::errors::RequestError;
use super::inbox::Inbox;
use crate::error::Error;
use crate::value::Value;

#[derive(Clone, Copy, Default)]
pub(super) struct SendOptions<'a> {
    /// A rate-limited message is sent again only if that can happen before this time.
    pub deadline: Option<Instant>,
    pub header_params: Option<&'a HeaderParams>,
}

#[async_trait]
pub(super) trait ClientTransport: Send + Sync {
    /// Sends a message. If the server answers on the same HTTP request, that answer goes to `inbox` before this returns.
    async fn send(&self, message: &Value, options: SendOptions<'_>, inbox: &Inbox) -> Result<(), RequestError>;

    /// Passes all other incoming messages to `inbox`, until the connection ends.
    async fn receive(&self, inbox: &Inbox);

    /// Ends the connection, and returns an error that describes how it ended.
    async fn close(&self) -> Error;

    /// Says that `initialize` has settled on this protocol version.
    fn set_negotiated_version(&self, _version: &str) {}

    /// Whether the server keeps a session that it may forget, for example when it restarts.
    fn has_session_id(&self) -> bool {
        false
    }

    /// Whether each request has a stream of its own.
    fn is_streamable_http(&self) -> bool {
        false
    }
}
