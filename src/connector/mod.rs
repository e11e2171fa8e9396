//! The hub as an MCP client: it connects to servers, lists what they offer, and forwards calls to them.
//!
//! - [`Connectors`] has what all connections share, and hands out one supervisor for each connector.
//! - [`Supervisor`] keeps one server connected, and offers its tools, prompts and resources as the hub's. It outlives
//!   reloads for as long as the connector's name, scope and transport stay the same.
//! - [`session::ConnectorSession`] is one connection after its handshake. Beneath it, [`connection`] speaks JSON-RPC
//!   over a [`transport`], and [`inbox`] routes what arrives.
//! - [`Api`] takes the place of a session and its listing, for a connector that `openapi` declares.
//! - [`StandaloneMcpClient`] is a single unsupervised session, for a server that is not a connector.
//! - [`oauth`] signs in to remote servers.
//! - [`loopback`] works in the other direction: it serves tools to a program on this machine.
//!
//! This module does not use rmcp's client. A relay must pass on fields that rmcp's types drop, survive one malformed
//! entry in a list, and see the HTTP status of a failure.

mod api;
mod client;
mod connection;
mod definitions;
mod elicitation;
mod errors;
mod forward;
mod handshake;
mod inbox;
mod listing;
pub mod loopback;
mod message;
mod names;
pub mod oauth;
mod remote_tool;
mod server;
mod session;
mod status;
mod subscription;
mod supervisor;
mod tool_result;
mod transport;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use api::Api;
pub use client::StandaloneMcpClient;
pub use server::ServerNotice;
pub use subscription::ResourceSubscription;
pub use supervisor::Supervisor;

use crate::domain::{Connector, Transport};
use crate::secrets::Secrets;
use crate::store::Store;

/// A client that falls further behind than this misses notices.
const MAX_QUEUED_NOTICES: usize = 256;

pub struct Connectors {
    /// The folder in which stdio servers are started.
    pub root: Mutex<PathBuf>,
    store: Arc<Store>,
    secrets: Arc<Secrets>,
    /// A supervisor lives while any snapshot of the hub uses it, so calls in progress finish before its server stops.
    supervisors: Mutex<Vec<Weak<Supervisor>>>,
    generation: AtomicU64,
    changes: watch::Sender<()>,
    pub notices: broadcast::Sender<ServerNotice>,
    pub closing: CancellationToken,
    /// The tasks that must finish before the hub has closed.
    pub tasks: TaskTracker,
}

impl Connectors {
    pub fn new(root: PathBuf, store: Arc<Store>, secrets: Arc<Secrets>, changes: watch::Sender<()>) -> Arc<Self> {
        Arc::new(Self {
            root: Mutex::new(root),
            store,
            secrets,
            supervisors: Mutex::default(),
            generation: AtomicU64::new(0),
            changes,
            notices: broadcast::Sender::new(MAX_QUEUED_NOTICES),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    /// Returns the supervisor for `connector`, unless it is disabled or needs a person's account. It starts nothing.
    pub fn supervisor_for(self: &Arc<Self>, connector: &Connector) -> Option<Arc<Supervisor>> {
        let secrets = self.secrets_for(connector.transport.as_ref());
        for secret in &connector.secrets {
            secrets.add(secret);
        }
        if connector.per_user {
            return None;
        }
        let transport = connector.transport.as_ref()?;

        let mut supervisors = self.supervisors.lock();
        supervisors.retain(|supervisor| supervisor.strong_count() > 0);
        let existing = supervisors.iter().filter_map(Weak::upgrade).find(|supervisor| supervisor.serves(connector));
        if existing.is_some() {
            return existing;
        }
        let supervisor = Supervisor::new(self.clone(), connector, transport.clone());
        supervisors.push(Arc::downgrade(&supervisor));
        Some(supervisor)
    }

    /// Returns the set that a connection's secrets belong in: its owner's if it is personal, and otherwise the hub's.
    fn secrets_for(&self, transport: Option<&Transport>) -> Arc<Secrets> {
        match transport.and_then(Transport::person) {
            Some(person) => self.secrets.for_person(person),
            None => self.secrets.clone(),
        }
    }

    /// Increases whenever a server's state or tools change.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Stops every server, and every process that it started.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
