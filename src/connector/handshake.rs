//! Opens a transport to a server, and negotiates a protocol version over it.

use std::time::Duration;

use tokio::time::timeout;

use super::connection::{Connection, RequestOptions};
use super::errors::RequestError;
use super::server::UpstreamServer;
use super::transport::{HttpEndpoint, SseTransport, StdioTransport, StreamableHttpTransport};
use crate::domain::{Protocol, Transport};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Map, Value, json};

/// The protocol version with no handshake and no sessions.
const STATELESS_VERSION: &str = "2026-07-28";
/// The newest protocol version that begins with `initialize`.
const NEWEST_SESSION_VERSION: &str = "2025-11-25";
/// An older server may ignore `server/discover`.
const DISCOVER_TIMEOUT: Duration = Duration::from_secs(10);

/// What a server says of itself in the handshake.
pub(super) struct ServerInfo {
    pub protocol_version: String,
    pub capabilities: Value,
    pub instructions: Option<String>,
}

impl ServerInfo {
    fn new(protocol_version: &str, result: &Value) -> Self {
        let instructions = result["instructions"].as_str().filter(|text| !text.trim().is_empty());
        Self {
            protocol_version: protocol_version.to_owned(),
            capabilities: result["capabilities"].clone(),
            instructions: instructions.map(String::from),
        }
    }

    pub fn is_stateless(&self) -> bool {
        self.protocol_version == STATELESS_VERSION
    }
}

pub(super) async fn connect(server: &UpstreamServer) -> Result<(Connection, ServerInfo)> {
    let Transport::Remote { url, headers, protocol, access } = &server.transport else {
        return connect_stdio(server).await;
    };
    let endpoint = HttpEndpoint::new(server, url, headers, access).await?;
    let connect_sse = async || {
        let connection = Connection::start(server, SseTransport::open(endpoint.clone()).await?);
        let info = initialize(&connection).await.map_err(|failure| handshake_error(&failure))?;
        Ok((connection, info))
    };
    if *protocol == Protocol::Sse {
        return connect_sse().await;
    }
    let connection = Connection::start(server, StreamableHttpTransport::new(endpoint.clone()));
    match negotiate(&connection).await {
        Ok(info) => Ok((connection, info)),
        // An HTTP+SSE server refuses the POST.
        Err(failure @ RequestError::Status(..)) if *protocol == Protocol::Either => {
            let is_unauthorized = |error: &Error| error.kind() == ErrorKind::Denied;
            connect_sse().await.map_err(|error| if is_unauthorized(&error) { error } else { failure.to_error() })
        }
        Err(failure) => Err(handshake_error(&failure)),
    }
}

async fn connect_stdio(server: &UpstreamServer) -> Result<(Connection, ServerInfo)> {
    let connection = Connection::start(server, StdioTransport::start(server)?);
    if let Ok(info) = negotiate(&connection).await {
        return Ok((connection, info));
    }
    drop(connection);
    // Some old servers exit when they do not know the first message.
    let connection = Connection::start(server, StdioTransport::start(server)?);
    match initialize(&connection).await {
        Ok(info) => Ok((connection, info)),
        Err(RequestError::NotDelivered(_) | RequestError::Lost(_)) => Err(connection.ended().await),
        Err(failure) => Err(handshake_error(&failure)),
    }
}

/// Asks for the stateless protocol version, and falls back to `initialize`.
async fn negotiate(connection: &Connection) -> Result<ServerInfo, RequestError> {
    match timeout(DISCOVER_TIMEOUT, discover(connection)).await {
        Ok(Ok(result)) if lists_stateless_version(&result["supportedVersions"]) => {
            Ok(ServerInfo::new(STATELESS_VERSION, &result))
        }
        Ok(Err(failure)) if failure.is_unauthorized() => Err(failure),
        _ => initialize(connection).await,
    }
}

/// The protocol has a client try again with a version that the server's error lists.
async fn discover(connection: &Connection) -> Result<Value, RequestError> {
    let send = async || {
        let params = Map::from_iter([("_meta".to_owned(), stateless_meta().into())]);
        connection.request("server/discover", params, RequestOptions::default()).await
    };
    match send().await {
        Err(failure)
            if failure.rpc_error().is_some_and(|error| lists_stateless_version(&error["data"]["supported"])) =>
        {
            send().await
        }
        result => result,
    }
}

fn lists_stateless_version(versions: &Value) -> bool {
    versions.as_array().is_some_and(|versions| versions.iter().any(|version| version == STATELESS_VERSION))
}

async fn initialize(connection: &Connection) -> Result<ServerInfo, RequestError> {
    let params = Map::from_iter([
        ("protocolVersion".to_owned(), NEWEST_SESSION_VERSION.into()),
        ("capabilities".to_owned(), client_capabilities()),
        ("clientInfo".to_owned(), client_info()),
    ]);
    let result = connection.request("initialize", params, RequestOptions::default()).await?;
    // Any answer to `initialize` means a session, whichever version it names.
    let named_version = result["protocolVersion"].as_str().filter(|version| *version < STATELESS_VERSION);
    let version = named_version.unwrap_or(NEWEST_SESSION_VERSION);
    connection.transport().set_negotiated_version(version);
    connection.notify("notifications/initialized").await?;
    Ok(ServerInfo::new(version, &result))
}

/// What each request says in `_meta`, in place of a handshake.
pub(super) fn stateless_meta() -> Map {
    Map::from_iter([
        ("io.modelcontextprotocol/protocolVersion".to_owned(), STATELESS_VERSION.into()),
        ("io.modelcontextprotocol/clientInfo".to_owned(), client_info()),
        ("io.modelcontextprotocol/clientCapabilities".to_owned(), client_capabilities()),
    ])
}

fn client_info() -> Value {
    json!({ "name": "hubrun", "version": env!("CARGO_PKG_VERSION") })
}

fn client_capabilities() -> Value {
    json!({ "elicitation": { "form": {} } })
}

fn handshake_error(failure: &RequestError) -> Error {
    match failure {
        RequestError::Rpc(_) => failure.to_error().about("its MCP handshake failed"),
        _ => failure.to_error(),
    }
}
