//! A temporary MCP server on the loopback interface, which serves a set of tools to a program on this machine.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures::future::BoxFuture;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::clock;
use crate::error::{Context, Result};
use crate::value::{Value, digest};

/// Dropping it stops the server, and cancels its calls.
pub struct LoopbackMcpServer {
    pub url: String,
    /// The `authorization` header that every request must have.
    pub authorization: String,
    _stop_on_drop: DropGuard,
}

#[derive(Clone)]
struct LoopbackHandler {
    tools: Arc<[Tool]>,
    /// Takes a tool's name and arguments, and returns a `CallToolResult` as JSON.
    call: Arc<dyn Fn(String, Value) -> BoxFuture<'static, Value> + Send + Sync>,
    stop: CancellationToken,
}

impl LoopbackMcpServer {
    /// `tools` is a list of MCP tools, as JSON.
    pub async fn open(
        tools: Value,
        call: impl Fn(String, Value) -> BoxFuture<'static, Value> + Send + Sync + 'static,
    ) -> Result<Self> {
        let stop = CancellationToken::new();
        let authorization = format!("Bearer {}", clock::random_hex(32));
        let handler = LoopbackHandler {
            tools: serde_json::from_value(tools).context(|| "the tools cannot be served")?,
            call: Arc::new(call),
            stop: stop.clone(),
        };
        let router = router(handler, &authorization);

        let cannot_listen = || "cannot listen on loopback";
        let listener = TcpListener::bind("127.0.0.1:0").await.context(cannot_listen)?;
        let url = format!("http://{}/mcp", listener.local_addr().context(cannot_listen)?);
        let server = axum::serve(listener, router).with_graceful_shutdown(stop.clone().cancelled_owned());
        tokio::spawn(server.into_future());
        Ok(Self { url, authorization, _stop_on_drop: stop.drop_guard() })
    }
}

fn router(handler: LoopbackHandler, authorization: &str) -> axum::Router {
    let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true);
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
    let expected_digest = digest([authorization]);
    axum::Router::new().fallback(move |request: Request| async move {
        let header = request.headers().get("authorization");
        let is_authorized = header.is_some_and(|header| digest([header]) == expected_digest);
        if !is_authorized {
            return StatusCode::FORBIDDEN.into_response();
        }
        service.handle(request).await.into_response()
    })
}

impl ServerHandler for LoopbackHandler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.to_vec()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = (self.call)(params.name.into_owned(), params.arguments.unwrap_or_default().into());
        let result = self.stop.run_until_cancelled(call).await;
        match result.map(serde_json::from_value::<CallToolResult>) {
            Some(Ok(result)) => Ok(result.into()),
            Some(Err(_)) | None => Err(ErrorData::internal_error("the agent's request has ended", None)),
        }
    }
}
