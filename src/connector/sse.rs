//! HTTP+SSE, the transport of 2024-11-05, which rmcp no longer has. The server's messages come on one
//! stream, whose first event says where to post ours.

use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use reqwest::header::ACCEPT;
use reqwest::{Client, Response, StatusCode};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use sse_stream::SseStream;
use url::Url;

use super::session::unauthorized;
use crate::error::{Context, Error, Result};

/// A Streamable HTTP server may open a stream too, but names no endpoint on it.
const ENDPOINT_WITHIN: Duration = Duration::from_secs(2);

pub(super) struct Sse {
    client: Client,
    endpoint: Url,
    events: BoxStream<'static, Result<sse_stream::Sse, sse_stream::Error>>,
}

impl Sse {
    pub async fn open(client: Client, url: &Url) -> Result<Self> {
        let response = client
            .get(url.clone())
            .header(ACCEPT, "text/event-stream")
            .send()
            .await
            .context(|| "it cannot be reached")?;
        if response.status() == StatusCode::UNAUTHORIZED {
            return Err(unauthorized());
        }
        let (status, mut events) = (response.status(), SseStream::from_bytes_stream(response.bytes_stream()).boxed());
        let named = async {
            while let Some(Ok(event)) = events.next().await {
                if event.event.as_deref() == Some("endpoint") {
                    return url.join(event.data?.trim()).ok();
                }
            }
            None
        };
        match tokio::time::timeout(ENDPOINT_WITHIN, named).await.ok().flatten() {
            Some(endpoint) if endpoint.origin() == url.origin() => Ok(Self { client, endpoint, events }),
            Some(_) => Err(Error::failed("it asks for messages at another origin, which would be given its headers")),
            None => Err(Error::failed(format!("it answered {status}, and named no HTTP+SSE endpoint"))
                .hint("for Streamable HTTP, set `transport` to \"http\"")),
        }
    }
}

impl Transport<RoleClient> for Sse {
    type Error = reqwest::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = reqwest::Result<()>> + Send + 'static {
        let sending = self.client.post(self.endpoint.clone()).json(&message).send();
        async { sending.await.and_then(Response::error_for_status).map(drop).map_err(reqwest::Error::without_url) }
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
