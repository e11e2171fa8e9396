//! The state that every command shares: where the hub is, which hubs are open, and the output format.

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
    /// The folder given with `--hub` or `HUBRUN_HUB`.
    pub folder: Option<PathBuf>,
    pub json: bool,
    fallback: Fallback,
    is_server: bool,
    /// These are closed before the process exits.
    open_hubs: Mutex<Vec<Hub>>,
}

impl Invocation {
    pub fn new(folder: Option<PathBuf>, fallback: Fallback, json: bool, is_server: bool) -> Self {
        Self { folder, json, fallback, is_server, open_hubs: Mutex::default() }
    }

    pub fn hub_root(&self) -> Result<PathBuf> {
        match load::find_hub(self.folder.as_deref(), &std::env::current_dir().unwrap_or_default()) {
            Err(not_found) if self.folder.is_none() => self.fallback.hub_root(not_found),
            result => result,
        }
    }

    /// Opens only the database, for commands that must work even when the hub does not load.
    pub fn open_store(&self) -> Result<Store> {
        let store = load::new_store(&self.hub_root()?)?;
        store.prepare()?;
        Ok(store)
    }

    /// Like `open_store`, but it knows which permissions groups give, if the hub's settings load.
    pub async fn open_store_with_groups(&self) -> Result<Store> {
        let store = self.open_store()?;
        if !store.identities()?.is_empty() {
            let (hub, _) = self.open_hub_with_errors().await?;
            store.set_auth_settings(hub.snapshot().catalog().settings.auth.clone());
        }
        Ok(store)
    }

    /// Opens the hub, logs its warnings, and makes SIGINT and SIGTERM shut it down.
    pub async fn open_hub(&self) -> Result<Hub> {
        let folder = match &self.folder {
            Some(folder) => folder.clone(),
            None => self.hub_root()?,
        };
        let hub = Hub::open(folder).await?;
        self.open_hubs.lock().push(hub.clone());
        self.log_diagnostics(&hub);
        self.shut_down_on_signal(&hub)?;
        Ok(hub)
    }

    /// Opens as much of the hub as loads, and also returns the errors in the rest.
    pub async fn open_hub_with_errors(&self) -> Result<(Hub, Vec<Error>)> {
        let (hub, load_errors) = Hub::load(&self.hub_root()?).await?;
        self.open_hubs.lock().push(hub.clone());
        Ok((hub, load_errors))
    }

    fn log_diagnostics(&self, hub: &Hub) {
        let diagnostics = hub.diagnostics();
        for diagnostic in diagnostics.errors.iter().chain(&diagnostics.warnings) {
            tracing::warn!("{diagnostic}");
        }
        if self.is_server {
            for disabled in &diagnostics.disabled {
                tracing::warn!("{disabled}");
            }
        }
    }

    /// A server lets its calls finish at the first signal, and cancels them at the second. A command cancels at once.
    fn shut_down_on_signal(&self, hub: &Hub) -> Result<()> {
        let listen = |kind| signal(kind).context(|| "cannot listen for signals");
        let mut interrupt = listen(SignalKind::interrupt())?;
        let mut terminate = listen(SignalKind::terminate())?;
        let shutdown = hub.shutdown().clone();
        let mut should_cancel_calls = !self.is_server;
        tokio::spawn(async move {
            loop {
                let received = tokio::select! {
                    received = interrupt.recv() => received,
                    received = terminate.recv() => received,
                };
                if received.is_none() {
                    return;
                }
                shutdown.draining.cancel();
                if should_cancel_calls {
                    shutdown.stopping.cancel();
                }
                should_cancel_calls = true;
            }
        });
        Ok(())
    }

    pub async fn close(&self) {
        let hubs = std::mem::take(&mut *self.open_hubs.lock());
        for hub in hubs {
            hub.close().await;
        }
    }

    /// Prints `json` under `--json`, and otherwise the result of `text`.
    pub fn print_result(&self, json: &Value, text: impl FnOnce() -> String) {
        if self.json { terminal::print_json(json) } else { terminal::print(&text()) }
    }

    /// Prints a list of objects as JSON, or as a table of the named fields.
    pub fn print_table(&self, rows: Vec<Value>, columns: &[&str], empty_message: &str) {
        if self.json {
            terminal::print_json(&rows.into());
        } else if rows.is_empty() {
            terminal::print_stderr(empty_message);
        } else {
            terminal::print(&render::table(&rows, columns));
        }
    }
}
