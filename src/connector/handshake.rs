//! Opens a transport to a server, and negotiates a protocol version over it.

use std::collections::BTreeMap;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect;
use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use url::Url;

use super::errors::{TransportFailure, unauthorized};
use super::listener::ServerListener;
use super::server::UpstreamServer;
use super::sse::SseTransport;
use super::stdio::{ServerProcess, StdioTransport};
use super::{MAX_MESSAGE_BYTES, oauth};
use crate::domain::{Protocol, RemoteAccess, Transport};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::net;

const MAX_CONCURRENT_REQUESTS: usize = 256;
/// The most URLs that one request may visit, counting the first.
const MAX_REDIRECT_CHAIN: usize = 5;

pub(super) type RunningClient = RunningService<RoleClient, ServerListener>;

/// A connection whose handshake has succeeded.
pub(super) struct OpenConnection {
    pub client: RunningClient,
    /// Only a stdio server has one.
    pub process: Option<ServerProcess>,
    /// The OAuth access token that the connection sends.
    pub access_token: Option<String>,
}

/// `rejected_token` is an OAuth access token that the server no longer accepts.
pub(super) async fn connect(server: &UpstreamServer, rejected_token: Option<String>) -> Result<OpenConnection> {
    match &server.transport {
        Transport::Stdio { .. } => connect_stdio(server).await,
        Transport::Remote { url, headers, protocol, access } => {
            HttpEndpoint { server, url, headers, protocol: *protocol, access }.connect(rejected_token).await
        }
    }
}

async fn connect_stdio(server: &UpstreamServer) -> Result<OpenConnection> {
    let (process, transport) = ServerProcess::start(server)?;
    if let Ok(connection) = handshake_with_process(server, process, transport, newest_with_fallback()).await {
        return Ok(connection);
    }
    // Some old servers exit when they do not know the first message.
    let (process, transport) = ServerProcess::start(server)?;
    handshake_with_process(server, process, transport, ClientLifecycleMode::Initialize).await
}

/// Stops the process if the handshake fails.
async fn handshake_with_process(
    server: &UpstreamServer,
    process: ServerProcess,
    transport: StdioTransport,
    mode: ClientLifecycleMode,
) -> Result<OpenConnection> {
    match handshake(server, transport, mode).await {
        Ok(client) => Ok(OpenConnection { client, process: Some(process), access_token: None }),
        Err(error) => {
            let exit = process.stop().await;
            Err(Error::failed(format!("{}; {}", error.message(), exit.message())))
        }
    }
}

/// A remote server, with the parts of its [`Transport::Remote`].
struct HttpEndpoint<'a> {
    server: &'a UpstreamServer,
    url: &'a Url,
    headers: &'a BTreeMap<String, String>,
    protocol: Protocol,
    access: &'a RemoteAccess,
}

impl HttpEndpoint<'_> {
    /// If the server rejects the access token, this refreshes it and tries once more.
    async fn connect(&self, rejected_token: Option<String>) -> Result<OpenConnection> {
        let mut access_token = oauth::access_token(self.server, self.url, self.access, rejected_token).await?;
        let mut result = self.connect_with_token(access_token.as_deref()).await;
        if access_token.is_some() && result.as_ref().is_err_and(is_unauthorized) {
            access_token = oauth::access_token(self.server, self.url, self.access, access_token).await?;
            result = self.connect_with_token(access_token.as_deref()).await;
        }
        match result {
            Ok(client) => Ok(OpenConnection { client, process: None, access_token }),
            Err(error) if is_unauthorized(&error) && error.hints().is_empty() => {
                Err(error.hint(oauth::sign_in_hint(self.server, self.access)))
            }
            Err(error) => Err(error),
        }
    }

    async fn connect_with_token(&self, access_token: Option<&str>) -> Result<RunningClient> {
        let http = self.http_client(access_token).await?;
        if self.protocol != Protocol::StreamableHttp {
            match SseTransport::open(http.clone(), self.url).await {
                Ok(transport) => return handshake(self.server, transport, ClientLifecycleMode::Initialize).await,
                Err(error) if self.protocol == Protocol::Sse => return Err(error),
                Err(_) => {}
            }
        }
        match handshake(self.server, self.streamable_transport(&http), newest_with_fallback()).await {
            Err(error) if !is_unauthorized(&error) => {
                handshake(self.server, self.streamable_transport(&http), ClientLifecycleMode::Initialize).await
            }
            result => result,
        }
    }

    async fn http_client(&self, access_token: Option<&str>) -> Result<reqwest::Client> {
        let headers = self.default_headers(access_token)?;
        let mut builder = net::builder().default_headers(headers).redirect(same_origin_redirects(self.url));
        if self.access.public_only {
            net::refuse_private(self.url).await.map_err(|error| error.with_kind(ErrorKind::Failed))?;
            builder = net::public_only(builder);
        }
        builder.build().context(|| "cannot set up HTTP")
    }

    /// An `authorization` header among the connector's headers replaces the access token.
    fn default_headers(&self, access_token: Option<&str>) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if let Some(token) = access_token {
            insert_header(&mut headers, "authorization", &format!("Bearer {token}"))?;
        }
        for (name, value) in self.headers {
            insert_header(&mut headers, name, value)?;
        }
        Ok(headers)
    }

    fn streamable_transport(&self, http: &reqwest::Client) -> StreamableHttpClientTransport<reqwest::Client> {
        let config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
            .reinit_on_expired_session(true)
            .max_concurrent_requests(MAX_CONCURRENT_REQUESTS)
            .max_sse_event_size(MAX_MESSAGE_BYTES)
            .max_json_response_size(MAX_MESSAGE_BYTES);
        StreamableHttpClientTransport::with_client(http.clone(), config)
    }
}

fn insert_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<()> {
    let invalid = || format!("the header {name:?} cannot be sent");
    headers.insert(HeaderName::try_from(name).context(invalid)?, HeaderValue::try_from(value).context(invalid)?);
    Ok(())
}

/// The headers are secrets, so a request follows a redirect only within the server's origin.
fn same_origin_redirects(url: &Url) -> redirect::Policy {
    let origin = url.origin();
    redirect::Policy::custom(move |attempt| {
        if attempt.url().origin() == origin && attempt.previous().len() < MAX_REDIRECT_CHAIN {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}

/// Asks for the newest protocol version, and falls back to an `initialize` request.
fn newest_with_fallback() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    }
}

fn is_unauthorized(error: &Error) -> bool {
    error.kind() == ErrorKind::Denied
}

async fn handshake<E, A>(
    server: &UpstreamServer,
    transport: impl IntoTransport<RoleClient, E, A>,
    mode: ClientLifecycleMode,
) -> Result<RunningClient>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let result = ServerListener::default().serve_with_lifecycle(transport, mode).await;
    result.map_err(|error| handshake_error(server, error))
}

fn handshake_error(server: &UpstreamServer, error: ClientInitializeError) -> Error {
    if let Some(challenge) = error.auth_challenge() {
        return oauth::handle_challenge(server, challenge);
    }
    if error.is_authorization_required() {
        return unauthorized();
    }
    match error {
        ClientInitializeError::TransportError { error, .. } => TransportFailure::classify(&error).error,
        other => Error::failed(format!("its MCP handshake failed: {other}")),
    }
}
