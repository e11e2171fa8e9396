//! The identity of an MCP server that the hub connects to.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Connectors;
use crate::domain::{Principal, Transport};
use crate::secrets::Mask;
use crate::value::Value;

/// Tells apart connectors that have one name but differ in scope or in whose account they use.
pub type ServerId = u64;

/// A server's notification that belongs to no call. Its text is masked.
#[derive(Clone)]
pub enum ServerNotice {
    ResourceUpdated {
        server: ServerId,
        uri: String,
    },
    /// The parameters of a `notifications/message`, which only `principal` may see.
    Log {
        principal: Principal,
        params: Value,
    },
}

/// Everything that is needed to open a session with one server.
#[derive(Clone)]
pub(super) struct UpstreamServer {
    pub id: ServerId,
    pub name: String,
    pub transport: Transport,
    pub connectors: Arc<Connectors>,
}

impl UpstreamServer {
    pub fn new(connectors: Arc<Connectors>, name: &str, transport: Transport) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), name: name.to_owned(), transport, connectors }
    }

    /// Returns the mask for this server's errors and logs. For a personal connection it covers its owner's secrets too.
    pub fn mask(&self) -> Mask {
        Mask::new(self.connectors.secrets.clone(), self.transport.person())
    }

    pub fn announce(&self, notice: ServerNotice) {
        _ = self.connectors.notices.send(notice);
    }

    pub fn add_secret(&self, secret: &str) {
        self.connectors.secrets_for(Some(&self.transport)).add(secret);
    }
}
