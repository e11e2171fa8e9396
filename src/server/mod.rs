//! The hub over the wire: MCP on stdio, and MCP, the API and webhooks over HTTP.

mod api;
mod auth;
mod chat_stream;
mod completions;
mod connections;
mod console;
mod mcp;
mod metrics;
mod openapi;
mod webhooks;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{any, get, post};
use axum::{Json, Router};
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::domain::{Caller, Dispatcher};
use crate::error::{Context, Result};
use crate::hub::Hub;
use crate::process::blocking;
use crate::value::{Value, json};

/// How long the last answers get to leave once the hub has closed.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Serves one client on stdin and stdout until it goes away or the hub is told to stop.
pub async fn stdio(hub: &Hub, caller: Caller) -> Result<()> {
    let stop = CancellationToken::new();
    until_closed(hub, mcp::stdio(hub, caller, stop.clone()), &stop).await
}

pub struct Access {
    /// Lets a client with no token use `/mcp`.
    pub anonymous: bool,
    /// The names by which the server may be reached, beside `localhost` and addresses.
    pub hosts: Vec<String>,
    /// The origin at which people reach it, if that is not the one that requests name.
    pub url: Option<String>,
}

struct ServerState {
    hub: Hub,
    access: Access,
    mcp: mcp::http::McpEndpoint,
    console: console::ConsoleState,
    rates: auth::Rates,
}

pub async fn listen(host: &str, port: u16) -> Result<(TcpListener, SocketAddr)> {
    connections::raise_file_limit();
    let listening = TcpListener::bind((host.trim_matches(['[', ']']), port))
        .await
        .and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = listening
        .context(|| format!("cannot listen on {host}:{port}"))
        .map_err(|error| error.hint("choose another with --port or --host"))?;
    Ok((listener, address))
}

/// Serves until the hub is told to stop.
pub async fn http(hub: &Hub, listener: TcpListener, access: Access) -> Result<()> {
    let (stop, largest) = (CancellationToken::new(), hub.snapshot().limits().request.0);
    let server = Arc::new(ServerState {
        hub: hub.clone(),
        access,
        mcp: mcp::http::McpEndpoint::new(hub, largest, stop.clone()),
        console: Default::default(),
        rates: Default::default(),
    });
    let routes = Router::new()
        .route("/mcp", any(mcp::http::handle))
        .route("/mcp/", any(mcp::http::handle))
        .route("/api/tools", get(api::tools))
        .route("/api/tools/{name}", post(api::call))
        .route("/api/flows/{name}", post(api::flow))
        .route("/api/runs/{id}", get(api::run))
        .route("/api/openapi.json", get(openapi::document))
        .route("/v1/models", get(completions::models))
        .route("/v1/chat/completions", post(completions::complete))
        .route("/metrics", get(metrics::text))
        .route("/hooks/{flow}", post(webhooks::deliver))
        .route("/healthz", get(health))
        .merge(console::routes())
        .layer(DefaultBodyLimit::max(largest))
        .with_state(server);
    until_closed(hub, connections::serve(listener, routes, &hub.shutdown().draining).map(Ok), &stop).await
}

async fn health(State(server): State<Arc<ServerState>>) -> (StatusCode, Json<Value>) {
    match blocking(|| server.hub.store().check_health()) {
        Ok(()) => (StatusCode::OK, Json(json!({ "status": "ok" }))),
        Err(error) => {
            (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "unavailable", "error": error.message() })))
        }
    }
}

/// Once the hub is told to stop, calls under way finish and are answered before `stop` ends the streams.
async fn until_closed(hub: &Hub, serving: impl Future<Output = Result<()>>, stop: &CancellationToken) -> Result<()> {
    let closing = async {
        hub.shutdown().draining.cancelled().await;
        hub.close().await;
        tokio::time::sleep(FLUSH_TIMEOUT / 20).await;
        stop.cancel();
        tokio::time::sleep(FLUSH_TIMEOUT).await;
    };
    tokio::select! {
        result = serving => result,
        () = closing => Ok(()),
    }
}
