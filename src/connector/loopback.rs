//! Lends some tools over MCP to a program on this machine, for as long as the loan lasts.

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
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::clock;
use crate::domain::ListedTool;
use crate::error::{Context, Result};
use crate::value::{Value, digest};

pub struct LoopbackMcpServer {
    pub url: String,
    /// The header without which nothing is answered.
    pub authorization: String,
    _ends: DropGuard,
}

#[derive(Clone)]
struct Lender {
    tools: Arc<[Tool]>,
    /// Gives a `CallToolResult` as JSON.
    call: Arc<dyn Fn(String, Value) -> BoxFuture<'static, Value> + Send + Sync>,
    ended: CancellationToken,
}

impl LoopbackMcpServer {
    pub async fn open(
        tools: &[ListedTool],
        call: impl Fn(String, Value) -> BoxFuture<'static, Value> + Send + Sync + 'static,
    ) -> Result<Self> {
        let tool = |listed: &ListedTool| {
            Tool::new(
                listed.name.clone(),
                listed.description.clone(),
                listed.params.json().as_object().cloned().unwrap_or_default(),
            )
        };
        let (ended, authorization) = (CancellationToken::new(), format!("Bearer {}", clock::random_hex(32)));
        let lender = Lender { tools: tools.iter().map(tool).collect(), call: Arc::new(call), ended: ended.clone() };
        let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true);
        let service =
            StreamableHttpService::new(move || Ok(lender.clone()), Arc::new(LocalSessionManager::default()), config);
        let expected = digest([&authorization]);
        let handle = move |request: Request| async move {
            match request.headers().get("authorization").is_some_and(|given| digest([given]) == expected) {
                true => service.handle(request).await.into_response(),
                false => StatusCode::FORBIDDEN.into_response(),
            }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.context(|| "cannot listen on loopback")?;
        let url = format!("http://{}/mcp", listener.local_addr().context(|| "cannot listen on loopback")?);
        let serving = axum::serve(listener, axum::Router::new().fallback(handle));
        tokio::spawn(serving.with_graceful_shutdown(ended.clone().cancelled_owned()).into_future());
        Ok(Self { url, authorization, _ends: ended.drop_guard() })
    }
}

impl ServerHandler for Lender {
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
        let called = (self.call)(params.name.into_owned(), params.arguments.unwrap_or_default().into());
        let result = self
            .ended
            .run_until_cancelled(called)
            .await
            .and_then(|result| serde_json::from_value::<CallToolResult>(result).ok());
        result.map(Into::into).ok_or_else(|| ErrorData::internal_error("the agent's work has ended", None))
    }
}
