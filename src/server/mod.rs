//! The hub's network interfaces: MCP on stdio, and MCP, OAuth, the APIs, webhooks and the console over HTTP.
//!
//! - [`stdio`] and [`http`] serve until the hub shuts down.
//! - [`Access`] says who may reach the HTTP server, and by which names.
//! - [`ServerState`] is what all HTTP handlers share.

mod api;
mod api_runs;
mod auth;
mod chat_stream;
mod connections;
mod console;
mod errors;
mod health;
mod mcp;
mod metrics;
mod oauth;
mod openapi;
mod rate_limit;
mod trace_context;
mod v1;
mod webhooks;
mod whatsapp;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{any, get, post};
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::domain::{Caller, Dispatcher};
use crate::error::{Context, Result};
use crate::hub::Hub;

/// How long the last responses may take to be written once the hub has closed.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause between closing the hub and ending the streams, in which finished calls send their responses.
const STREAM_CLOSE_DELAY: Duration = Duration::from_millis(50);

/// Who may reach the HTTP server, and by which names.
pub struct Access {
    /// Lets a client with no token use `/mcp`.
    pub anonymous: bool,
    /// The host names by which the server may be reached, besides `localhost` and IP addresses.
    pub hosts: Vec<String>,
    /// The server's public origin, if it differs from the one that requests name.
    pub url: Option<String>,
    /// Whether an OAuth client may be known by its Client ID Metadata Document, which the hub must fetch.
    pub client_documents: bool,
}

struct ServerState {
    hub: Hub,
    access: Access,
    mcp: mcp::http::McpEndpoint,
    token_rates: rate_limit::RateLimiter,
    address_rates: rate_limit::RateLimiter,
}

/// Serves one client on stdin and stdout until it disconnects or the hub shuts down.
pub async fn stdio(hub: &Hub, caller: Caller) -> Result<()> {
    let stop = CancellationToken::new();
    serve_until_shutdown(hub, mcp::serve_stdio(hub, caller, stop.clone()), &stop).await
}

/// Binds the port, and returns the listener with the address that it got.
pub async fn listen(host: &str, port: u16) -> Result<(TcpListener, SocketAddr)> {
    connections::raise_file_limit();
    bind(host, port)
        .await
        .context(|| format!("cannot listen on {host}:{port}"))
        .map_err(|error| error.hint("choose another with --port or --host"))
}

async fn bind(host: &str, port: u16) -> std::io::Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind((host.trim_matches(['[', ']']), port)).await?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}

/// Serves HTTP until the hub shuts down.
pub async fn http(hub: &Hub, listener: TcpListener, access: Access) -> Result<()> {
    let stop = CancellationToken::new();
    let max_request_bytes = hub.snapshot().limits().request.0;
    let server = Arc::new(ServerState {
        hub: hub.clone(),
        access,
        mcp: mcp::http::McpEndpoint::new(hub, max_request_bytes, stop.clone()),
        token_rates: Default::default(),
        address_rates: Default::default(),
    });
    let router = routes(&server).layer(DefaultBodyLimit::max(max_request_bytes)).with_state(server);
    let serving = connections::serve(listener, router, &hub.shutdown().draining).map(Ok);
    serve_until_shutdown(hub, serving, &stop).await
}

fn routes(server: &Arc<ServerState>) -> Router<Arc<ServerState>> {
    Router::new()
        .route("/mcp", any(mcp::http::handle))
        .route("/mcp/", any(mcp::http::handle))
        .route("/sse", get(mcp::sse::open))
        .route("/brain-mcp/sse", get(mcp::sse::open_for_memory))
        .route("/messages", post(mcp::sse::receive))
        .route("/api/tools", get(api::list_tools))
        .route("/api/tools/{name}", post(api::call_tool))
        .route("/api/flows/{name}", post(api::run_flow))
        .route("/api/runs", get(api_runs::list_runs))
        .route("/api/runs/{id}", get(api_runs::show_run))
        .route("/api/runs/{id}/cancel", post(api_runs::cancel_run))
        .route("/api/approvals", get(api_runs::list_approvals))
        .route("/api/openapi.json", get(openapi::document))
        .nest("/v1", v1::routes())
        .route("/metrics", get(metrics::export))
        .route("/hooks/{flow}", post(webhooks::receive))
        .route("/webhooks/whatsapp", get(whatsapp::verify).post(whatsapp::receive))
        .route("/healthz", get(health::liveness))
        .route("/readyz", get(health::readiness))
        .merge(oauth::routes())
        .merge(console::routes(server))
}

/// On shutdown, running calls finish and are answered before `stop` ends the streams.
async fn serve_until_shutdown(
    hub: &Hub,
    serving: impl Future<Output = Result<()>>,
    stop: &CancellationToken,
) -> Result<()> {
    let shutdown = async {
        hub.shutdown().draining.cancelled().await;
        hub.close().await;
        tokio::time::sleep(STREAM_CLOSE_DELAY).await;
        stop.cancel();
        tokio::time::sleep(FLUSH_TIMEOUT).await;
    };
    tokio::select! {
        result = serving => result,
        () = shutdown => Ok(()),
    }
}
