//! One session with a server that is no connector of the hub's, such as the browser's.

use std::sync::Arc;

use rmcp::ServiceError;
use rmcp::model::CallToolRequestParams;

use super::Connectors;
use super::link::Server;
use super::session::Session;
use super::tools;
use crate::domain::{Output, Transport};
use crate::error::{Error, ErrorKind, Result};
use crate::value::Value;

/// Dropping it ends the session.
pub struct Client(Arc<Session>);

impl Client {
    pub async fn open(all: &Arc<Connectors>, name: &str, transport: Transport) -> Result<Self> {
        Session::open(&Server::new(all.clone(), name, transport), None).await.map(Self)
    }

    /// An error of the kind `Unknown` says that the session is lost.
    pub async fn call(&self, tool: &str, args: Value) -> Result<Output> {
        let params =
            CallToolRequestParams::new(tool.to_owned()).with_arguments(args.as_object().cloned().unwrap_or_default());
        match self.0.peer.call_tool(params).await {
            Ok(result) => tools::output(result),
            Err(ServiceError::McpError(error)) => Err(Error::failed(error.message)),
            Err(_) => Err(Error::new(ErrorKind::Unknown, "the connection closed")),
        }
    }
}
