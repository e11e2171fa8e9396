//! The identity of an MCP server that the hub connects to.

use std::sync::Arc;

use super::Connectors;
use crate::domain::Transport;
use crate::secrets::Mask;

/// Everything that is needed to open a session with one server.
pub(super) struct UpstreamServer {
    pub name: String,
    pub transport: Transport,
    pub connectors: Arc<Connectors>,
}

impl UpstreamServer {
    pub fn new(connectors: Arc<Connectors>, name: &str, transport: Transport) -> Self {
        Self { name: name.to_owned(), transport, connectors }
    }

    /// Returns the mask for this server's errors and logs. For a personal connection it covers its owner's secrets too.
    pub fn mask(&self) -> Mask {
        Mask::new(self.connectors.secrets.clone(), self.transport.person())
    }

    pub fn add_secret(&self, secret: &str) {
        self.connectors.secrets_for(Some(&self.transport)).add(secret);
    }
}
