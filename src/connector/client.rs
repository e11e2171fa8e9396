//! A single session with a server that is not one of the hub's connectors, such as the browser's.

use std::sync::Arc;

use rmcp::ServiceError;

use super::server::UpstreamServer;
use super::session::ConnectorSession;
use super::{Connectors, tool_call};
use crate::domain::{Output, Transport};
use crate::error::{Error, ErrorKind, Result};
use crate::value::Value;

/// Dropping it closes the session.
pub struct StandaloneMcpClient {
    session: Arc<ConnectorSession>,
}

impl StandaloneMcpClient {
    pub async fn open(connectors: &Arc<Connectors>, name: &str, transport: Transport) -> Result<Self> {
        let server = UpstreamServer::new(connectors.clone(), name, transport);
        let session = ConnectorSession::open(&server, None).await?;
        Ok(Self { session })
    }

    /// An error of the kind `Unknown` means that the session is lost.
    pub async fn call(&self, tool: &str, args: Value) -> Result<Output> {
        match self.session.peer.call_tool(tool_call::request_params(tool, &args)).await {
            Ok(result) => tool_call::into_output(result),
            Err(ServiceError::McpError(error)) => Err(Error::failed(error.message)),
            Err(_) => Err(Error::new(ErrorKind::Unknown, "the connection closed")),
        }
    }
}
