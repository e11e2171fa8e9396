//! What every command starts from: which hub, who calls, and how to answer.

use std::path::PathBuf;

use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};

use super::release_hub::Fallback;
use super::terminal;
use crate::domain::{Caller, Principal, Surface};
use crate::error::{Context, Error, Result};
use crate::hub::Hub;
use crate::load;
use crate::store::Store;
use crate::value::Value;

/// Whoever has the shell owns the hub, and may act as anyone.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Who calls")]
pub struct Who {
    /// The caller's name [default: local]
    #[arg(long = "as", value_name = "NAME", global = true)]
    pub name: Option<String>,
    /// Call as this agent, with its tools and overrides
    #[arg(long, value_name = "NAME", global = true)]
    agent: Option<String>,
    /// Call in this team
    #[arg(long, value_name = "NAME", global = true)]
    team: Option<String>,
    /// Call in this flow
    #[arg(long, value_name = "NAME", global = true)]
    pub flow: Option<String>,
}

impl Who {
    pub fn on(&self, surface: Surface) -> Caller {
        let caller = Caller::on_surface(self.name.clone().map_or(Principal::Local, Principal::from), surface);
        Caller {
            agent: self.agent.clone(),
            team: self.team.clone(),
            flow: self.flow.clone(),
            cwd: std::env::current_dir().ok(),
            ..caller
        }
    }

    pub fn at_shell(&self) -> Caller {
        self.on(Surface::Cli)
    }
}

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

    pub fn root(&self) -> Result<PathBuf> {
        match load::find_hub(self.folder.as_deref(), &std::env::current_dir().unwrap_or_default()) {
            Err(no_hub) if self.folder.is_none() => self.fallback.root(no_hub),
            found => found,
        }
    }

    /// For commands that must work even when the hub does not load.
    pub fn store(&self) -> Result<Store> {
        Store::open(&self.root()?)
    }

    pub async fn hub(&self) -> Result<Hub> {
        let hub = Hub::open(self.folder.clone().map_or_else(|| self.root(), Ok)?).await?;
        self.opened.lock().push(hub.clone());
        let review = hub.diagnostics();
        let warnings = review.warnings.iter().chain(review.disabled.iter().filter(|_| self.is_server));
        review.faults.iter().chain(warnings).for_each(|remark| tracing::warn!("{remark}"));
        self.stop_on_signal(&hub)?;
        Ok(hub)
    }

    /// The hub as far as it loads, and the mistakes in the rest.
    pub async fn load(&self) -> Result<(Hub, Vec<Error>)> {
        let (hub, mistakes) = Hub::load(&self.root()?).await?;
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
    pub fn report(&self, json: &Value, text: impl FnOnce() -> String) {
        if self.json { terminal::print_json(json) } else { terminal::print(&text()) }
    }

    /// Prints a list of objects: as JSON, or as a table of the named fields.
    pub fn table(&self, rows: Vec<Value>, columns: &[&str], if_empty: &str) {
        match rows.is_empty() {
            true if !self.json => terminal::print_stderr(if_empty),
            _ => self.report(&rows.clone().into(), || terminal::table(&rows, columns)),
        }
    }
}
