//! A single session with a server that is not one of the hub's connectors, such as the browser's.

use std::sync::Arc;

use super::connection::RequestOptions;
use super::errors::{RequestError, connection_closed};
use super::server::UpstreamServer;
use super::session::ConnectorSession;
use super::{Connectors, tool_result};
use crate::domain::{Output, Transport};
use crate::error::{ErrorKind, Result};
use crate::value::{Map, Value};

/// Dropping it closes the session.
pub struct StandaloneMcpClient {
    session: Arc<ConnectorSession>,
}

impl StandaloneMcpClient {
    pub async fn open(connectors: &Arc<Connectors>, name: &str, transport: Transport) -> Result<Self> {
        let server = UpstreamServer::new(connectors.clone(), name, transport);
        let session = ConnectorSession::open(&server).await?;
        Ok(Self { session })
    }

    /// An error of the kind `Unknown` means that the session is lost.
    pub async fn call(&self, tool: &str, args: Value) -> Result<Output> {
        let params = Map::from_iter([("name".to_owned(), tool.into()), ("arguments".to_owned(), args)]);
        match self.session.request("tools/call", params, RequestOptions::default()).await {
            Ok(result) => tool_result::into_output(result),
            Err(failure @ (RequestError::Rpc(_) | RequestError::Failed(_))) => Err(failure.to_error()),
            Err(_) => Err(connection_closed().with_kind(ErrorKind::Unknown)),
        }
    }
}
