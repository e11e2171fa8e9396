//! The hub as an MCP client. Each connector has a link, which outlives reloads for as long as the way to
//! reach its server stays the same.

mod client;
mod link;
pub mod loopback;
pub mod oauth;
mod questions;
mod session;
mod sse;
mod stdio;
mod tools;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use client::Client;
pub use link::Supervisor;

use crate::domain::{Connector, Transport};
use crate::secrets::{Mask, Secrets};
use crate::store::Store;

/// The longest message that a server may send.
const LARGEST_MESSAGE: usize = 64 << 20;

pub struct Connectors {
    /// Where programs are started.
    pub root: Mutex<PathBuf>,
    store: Arc<Store>,
    secrets: Arc<Secrets>,
    /// A link lives while some version of the hub has it, so calls under way finish before its server is ended.
    links: Mutex<Vec<Weak<Supervisor>>>,
    generation: AtomicU64,
    changes: watch::Sender<()>,
    pub closing: CancellationToken,
    /// What must end before the hub has closed.
    pub tasks: TaskTracker,
}

impl Connectors {
    pub fn new(root: PathBuf, store: Arc<Store>, secrets: Arc<Secrets>, changes: watch::Sender<()>) -> Arc<Self> {
        let (links, generation, closing, tasks) = Default::default();
        Arc::new(Self { root: root.into(), store, secrets, links, generation, changes, closing, tasks })
    }

    /// The link for `connector`, unless it is disabled or waits for a person's account. Nothing is started yet.
    pub fn link(self: &Arc<Self>, connector: &Connector) -> Option<Arc<Supervisor>> {
        let secrets = self.secrets_of(connector.transport.as_ref());
        connector.secrets.iter().for_each(|secret| secrets.add(secret));
        let (transport, mut links) = (connector.transport.as_ref().filter(|_| !connector.per_user)?, self.links.lock());
        links.retain(|link| link.strong_count() > 0);
        let known = links.iter().filter_map(Weak::upgrade).find(|link| link.serves(connector));
        known.or_else(|| {
            Some(Supervisor::new(self.clone(), connector, transport.clone()))
                .inspect(|link| links.push(Arc::downgrade(link)))
        })
    }

    /// Where a connection's secrets are kept: with the hub's, or with those of the person whose it is.
    fn secrets_of(&self, transport: Option<&Transport>) -> Arc<Secrets> {
        transport.and_then(Transport::person).map_or_else(|| self.secrets.clone(), |name| self.secrets.for_person(name))
    }

    fn mask(&self, transport: &Transport) -> Mask {
        Mask::new(self.secrets.clone(), transport.person())
    }

    /// Goes up whenever a server's state or tools change.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Ends every server, and all that it started.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
