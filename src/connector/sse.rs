//! HTTP+SSE, the transport of protocol version 2024-11-05, which rmcp does not provide. The server's messages arrive
//! on one event stream, whose first event names the endpoint to post ours to.

use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use reqwest::header::ACCEPT;
use reqwest::{Client, Response, StatusCode};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use sse_stream::SseStream;
use tokio::time::timeout;
use url::Url;

use super::errors::unauthorized;
use crate::error::{Context, Error, Result};

/// A Streamable HTTP server may open a stream too, but never names an endpoint on it.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(2);

type EventStream = BoxStream<'static, Result<sse_stream::Sse, sse_stream::Error>>;

pub(super) struct SseTransport {
    client: Client,
    endpoint: Url,
    events: EventStream,
}

impl SseTransport {
    pub async fn open(client: Client, url: &Url) -> Result<Self> {
        let request = client.get(url.clone()).header(ACCEPT, "text/event-stream");
        let response = request.send().await.context(|| "it cannot be reached")?;
        let status = response.status();
        if status == StatusCode::UNAUTHORIZED {
            return Err(unauthorized());
        }
        let mut events = SseStream::from_bytes_stream(response.bytes_stream()).boxed();
        let Ok(Some(endpoint)) = timeout(ENDPOINT_TIMEOUT, read_endpoint(&mut events, url)).await else {
            return Err(Error::failed(format!("it answered {status}, and named no HTTP+SSE endpoint"))
                .hint("for Streamable HTTP, set `transport` to \"http\""));
        };
        if endpoint.origin() != url.origin() {
            return Err(Error::failed(
                "its message endpoint is on another origin, and the connector's headers are not sent there",
            ));
        }
        Ok(Self { client, endpoint, events })
    }
}

async fn read_endpoint(events: &mut EventStream, base: &Url) -> Option<Url> {
    while let Some(Ok(event)) = events.next().await {
        if event.event.as_deref() == Some("endpoint") {
            return base.join(event.data?.trim()).ok();
        }
    }
    None
}

impl Transport<RoleClient> for SseTransport {
    type Error = reqwest::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = reqwest::Result<()>> + Send + 'static {
        let response = self.client.post(self.endpoint.clone()).json(&message).send();
        async {
            match response.await.and_then(Response::error_for_status) {
                Ok(_) => Ok(()),
                Err(error) => Err(error.without_url()),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let Some(message) = event.data.and_then(|data| serde_json::from_str(&data).ok()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> reqwest::Result<()> {
        Ok(())
    }
}
