//! What every command starts from: which hub, who calls, and how to answer.

use std::path::PathBuf;

use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};

use super::release_hub::Fallback;
use super::{render, terminal};
use crate::error::{Context, Error, Result};
use crate::hub::Hub;
use crate::load;
use crate::store::Store;
use crate::value::Value;

pub struct Invocation {
    pub folder: Option<PathBuf>,
    pub json: bool,
    fallback: Fallback,
    is_server: bool,
    /// They are closed before the process exits.
    opened: Mutex<Vec<Hub>>,
}

impl Invocation {
    pub fn new(folder: Option<PathBuf>, fallback: Fallback, json: bool, is_server: bool) -> Self {
        Self { folder, json, fallback, is_server, opened: Mutex::default() }
    }

    pub fn hub_root(&self) -> Result<PathBuf> {
        match load::find_hub(self.folder.as_deref(), &std::env::current_dir().unwrap_or_default()) {
            Err(no_hub) if self.folder.is_none() => self.fallback.root(no_hub),
            found => found,
        }
    }

    /// For commands that must work even when the hub does not load.
    pub fn open_store(&self) -> Result<Store> {
        Store::open(&self.hub_root()?)
    }

    pub async fn open_hub(&self) -> Result<Hub> {
        let hub = Hub::open(self.folder.clone().map_or_else(|| self.hub_root(), Ok)?).await?;
        self.opened.lock().push(hub.clone());
        let review = hub.diagnostics();
        let warnings = review.warnings.iter().chain(review.disabled.iter().filter(|_| self.is_server));
        review.faults.iter().chain(warnings).for_each(|remark| tracing::warn!("{remark}"));
        self.stop_on_signal(&hub)?;
        Ok(hub)
    }

    /// The hub as far as it loads, and the mistakes in the rest.
    pub async fn open_hub_with_errors(&self) -> Result<(Hub, Vec<Error>)> {
        let (hub, mistakes) = Hub::load(&self.hub_root()?).await?;
        self.opened.lock().push(hub.clone());
        Ok((hub, mistakes))
    }

    /// A server lets its calls finish at the first signal, and cancels them at the second. A command cancels at once.
    fn stop_on_signal(&self, hub: &Hub) -> Result<()> {
        let listen = |kind| signal(kind).context(|| "cannot listen for signals");
        let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let (shutdown, mut at_once) = (hub.shutdown().clone(), !self.is_server);
        tokio::spawn(async move {
            while tokio::select! { more = interrupt.recv() => more, more = terminate.recv() => more }.is_some() {
                shutdown.draining.cancel();
                if std::mem::replace(&mut at_once, true) {
                    shutdown.stopping.cancel();
                }
            }
        });
        Ok(())
    }

    pub async fn close(&self) {
        let opened = std::mem::take(&mut *self.opened.lock());
        for hub in opened {
            hub.close().await;
        }
    }

    /// Prints `json` under `--json`, and else what `text` gives.
    pub fn print_result(&self, json: &Value, text: impl FnOnce() -> String) {
        if self.json { terminal::print_json(json) } else { terminal::print(&text()) }
    }

    /// Prints a list of objects: as JSON, or as a table of the named fields.
    pub fn print_table(&self, rows: Vec<Value>, columns: &[&str], if_empty: &str) {
        match rows.is_empty() {
            true if !self.json => terminal::print_stderr(if_empty),
            _ => self.print_result(&rows.clone().into(), || render::table(&rows, columns)),
        }
    }
}
