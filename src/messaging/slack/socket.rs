//! One Socket Mode connection.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use reqwest::Upgraded;
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::Role;
use url::Url;

use crate::error::{Context, Error, Result, root_cause};
use crate::net;
use crate::process::blocking;
use crate::value::{Value, json};

/// After this much silence the hub sends a ping, and after as much again it takes the connection for dead.
const SILENCE: Duration = Duration::from_secs(20);

/// Acknowledges each envelope once `store` has it. Slack sends one again that is not acknowledged.
pub async fn listen(url: String, store: impl Fn(&Value) -> Result<()>) -> Result<()> {
    let broken = || "the connection broke";
    let mut socket = timeout(SILENCE, connect(&url)).await.context(|| "cannot connect to its socket")??;
    let mut has_pinged = false;
    loop {
        let Ok(frame) = timeout(SILENCE, socket.next()).await else {
            if std::mem::replace(&mut has_pinged, true) {
                return Err(Error::failed("the connection has gone silent"));
            }
            socket.send(Message::Ping(Vec::new().into())).await.context(broken)?;
            continue;
        };
        has_pinged = false;
        let envelope: Value = match frame.transpose().context(broken)? {
            Some(Message::Text(text)) => serde_json::from_str(&text).unwrap_or_default(),
            Some(Message::Close(_)) | None => return Ok(()),
            Some(_) => continue,
        };
        if envelope["type"] == "disconnect" {
            _ = timeout(Duration::from_secs(1), socket.close(None)).await;
            return Ok(());
        }
        if let Some(id) = envelope.get("envelope_id") {
            blocking(|| store(&envelope))?;
            socket.send(Message::text(json!({ "envelope_id": id }).to_string())).await.context(broken)?;
        }
    }
}

/// The HTTP client makes the handshake, so the system's proxy and certificates apply.
async fn connect(url: &str) -> Result<WebSocketStream<Upgraded>> {
    let url = url.strip_prefix("ws").and_then(|rest| Url::parse(&format!("http{rest}")).ok()).filter(net::is_secure);
    let url = url.ok_or_else(|| Error::denied("its socket must have a wss address, or a ws one on this machine"))?;
    let client = net::builder_for(url.as_str()).http1_only().build().context(|| "cannot set up HTTP")?;
    let key = generate_key();
    let request = client.get(url).header(CONNECTION, "Upgrade").header(UPGRADE, "websocket");
    let response = request.header(SEC_WEBSOCKET_VERSION, "13").header(SEC_WEBSOCKET_KEY, &key).send().await;
    // The address has a ticket in it.
    let response = response.map_err(|error| {
        Error::failed(format!("cannot connect to its socket: {}", root_cause(&error.without_url())))
    })?;
    if response.headers().get(SEC_WEBSOCKET_ACCEPT).is_none_or(|accept| *accept != derive_accept_key(key.as_bytes())) {
        return Err(Error::failed(format!("its socket answers {}", response.status())));
    }
    let stream = response.upgrade().await.context(|| "cannot connect to its socket")?;
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, None).await)
}
