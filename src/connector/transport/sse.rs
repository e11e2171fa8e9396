//! HTTP+SSE, the transport of protocol version 2024-11-05. The server's messages arrive on one event stream, whose first
//! event names the endpoint to post ours to.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use reqwest::header::ACCEPT;
use tokio::sync::Mutex;
use tokio::time::timeout;
use url::Url;

use super::events::{EVENT_STREAM, EventStream, message_of, read_events};
use super::http::HttpEndpoint;
use super::{ClientTransport, SendOptions};
use crate::connector::errors::{RequestError, connection_closed};
use crate::connector::inbox::Inbox;
use crate::error::{Error, Result};
use crate::value::Value;

/// A Streamable HTTP server may open a stream too, but never names an endpoint on it.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(5);

pub(in crate::connector) struct SseTransport {
    endpoint: Arc<HttpEndpoint>,
    message_url: Url,
    events: Mutex<EventStream>,
}

impl SseTransport {
    pub async fn open(endpoint: Arc<HttpEndpoint>) -> Result<Self> {
        let no_endpoint =
            || Error::failed("it named no HTTP+SSE endpoint").hint("for Streamable HTTP, set `transport` to \"http\"");
        let open_stream = async {
            let build = |client: &reqwest::Client| client.get(endpoint.url.clone()).header(ACCEPT, EVENT_STREAM);
            let response = endpoint.send(None, build).await.map_err(|failure| match failure {
                RequestError::Status(..) => no_endpoint().about(failure.to_error()),
                _ => failure.to_error(),
            })?;
            let mut events = read_events(response);
            let message_url = read_message_url(&mut events, &endpoint.url).await.ok_or_else(no_endpoint)?;
            Ok::<_, Error>((events, message_url))
        };
        let (events, message_url) = timeout(ENDPOINT_TIMEOUT, open_stream).await.map_err(|_| no_endpoint())??;
        if message_url.origin() != endpoint.url.origin() {
            return Err(Error::failed(
                "its message endpoint is on another origin, and the connector's headers are not sent there",
            ));
        }
        Ok(Self { endpoint, message_url, events: Mutex::new(events) })
    }
}

async fn read_message_url(events: &mut EventStream, base: &Url) -> Option<Url> {
    while let Some(Ok(event)) = events.next().await {
        if event.event.as_deref() == Some("endpoint") {
            return base.join(event.data?.trim()).ok();
        }
    }
    None
}

#[async_trait]
impl ClientTransport for SseTransport {
    async fn send(&self, message: &Value, options: SendOptions<'_>, _: &Inbox) -> Result<(), RequestError> {
        let build = |client: &reqwest::Client| client.post(self.message_url.clone()).json(message);
        self.endpoint.send(options.deadline, build).await.map(drop)
    }

    async fn receive(&self, inbox: &Inbox) {
        let mut events = self.events.lock().await;
        while let Some(Ok(event)) = events.next().await {
            if let Some(message) = message_of(&event) {
                inbox.receive(message, None);
            }
        }
    }

    async fn close(&self) -> Error {
        connection_closed()
    }

    /// The message endpoint's URL names the session.
    fn has_session_id(&self) -> bool {
        true
    }
}
