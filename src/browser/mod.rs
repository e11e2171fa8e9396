//! The hub's browser, driven through a Playwright MCP server.
//!
//! - [`Browser`] is shared by the whole hub. It provides the tools, starts the server on first use, and stops it when
//!   it is idle.
//! - [`BrowserContext`] is one set of tabs and cookies. Each run, conversation or MCP client has a separate one, and so
//!   does each outermost call that belongs to none of those.
//! - [`ContextPool`] stores the contexts between actions.
//! - [`ConcurrencyLimiter`] limits how many outermost calls use the browser at once.
//! - [`PlaywrightServer`] is the server process that the hub starts, unless an external one is configured.

mod context;
mod limiter;
mod playwright;
mod pool;
mod tool_specs;
mod tools;

use std::any::Any;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use crate::connector::{Connectors, StandaloneMcpClient};
use crate::domain::{BrowserSettings, Call, Connector, Output, Transport};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::store::Store;
use crate::value::Value;
use context::BrowserContext;
use limiter::ConcurrencyLimiter;
use playwright::PlaywrightServer;
use pool::{ContextKey, ContextPool, ContextSlot};

const CLEANUP_INTERVAL: Duration = Duration::from_millis(500);

/// It lives as long as some snapshot of the hub has these settings, and starts nothing until it is used.
pub struct Browser {
    settings: BrowserSettings,
    /// How to reach a Playwright MCP server that the hub does not start, or why that server cannot be used.
    external_server: Option<Result<Transport>>,
    connectors: Arc<Connectors>,
    store: Arc<Store>,
    limiter: ConcurrencyLimiter,
    managed_server: tokio::sync::Mutex<Option<Arc<PlaywrightServer>>>,
    contexts: ContextPool,
    /// This is `None` until the first use, which starts the cleanup task.
    last_used: Mutex<Option<Instant>>,
}

/// An outermost call's permit to use the browser. Dropping it closes the contexts that belong to that call alone.
struct BrowserPermit {
    browser: Weak<Browser>,
    call_id: String,
    _permit: OwnedSemaphorePermit,
}

impl Drop for BrowserPermit {
    fn drop(&mut self) {
        if let Some(browser) = self.browser.upgrade() {
            browser.contexts.remove_owned_by(&self.call_id);
        }
    }
}

impl Browser {
    /// Returns `running` if its configuration is unchanged, and otherwise a new browser.
    pub fn configure(
        running: Option<Arc<Self>>,
        settings: &BrowserSettings,
        connector: Option<&Connector>,
        connectors: &Arc<Connectors>,
        store: &Arc<Store>,
    ) -> Arc<Self> {
        let external_server = external_transport(settings, connector);
        if let Some(running) = running
            && running.settings == *settings
            && running.external_server == external_server
        {
            return running;
        }
        Arc::new(Self {
            settings: settings.clone(),
            external_server,
            connectors: connectors.clone(),
            store: store.clone(),
            limiter: ConcurrencyLimiter::new(settings.concurrent.get(), settings.queued),
            managed_server: Default::default(),
            contexts: ContextPool::new(settings.concurrent.get()),
            last_used: Mutex::new(None),
        })
    }

    /// Returns an error if a program that the browser needs is not installed.
    pub fn missing(&self) -> Option<Error> {
        if self.external_server.is_some() {
            return None;
        }
        playwright::build_command(&self.settings).err()
    }

    async fn call_tool(self: &Arc<Self>, call: &Call, tool: &str, args: Value) -> Result<Output> {
        let outermost = call.self_and_ancestors().last().unwrap_or(call);
        outermost.browser_permit.get_or_try_init(|| self.acquire_permit(outermost)).await?;
        let script = call.allowlist_owner().filter(|owner| owner.agent_options.is_none());
        let key = ContextKey {
            owner: context_owner(call, outermost),
            profile: script.and_then(|script| script.uses.profile.clone()),
        };
        self.record_use();
        let slot = self.contexts.get_or_insert(&key);
        let mut stored_context = slot.context.lock().await;
        if tool == "browser_close" {
            *stored_context = None;
            return Ok(Value::from("The tabs are closed.").into());
        }
        // The context leaves its slot during the action. If the call ends meanwhile, that closes the page that hangs.
        let mut context = match stored_context.take() {
            Some(context) => context,
            None => self.open_context(key.profile).await?,
        };
        let result = context.call_tool(script, tool, args, &self.store).await;
        *slot.last_used.lock() = Instant::now();
        if self.is_remote() {
            slot.heap_bytes.store(context.js_heap_bytes().await, Ordering::Relaxed);
            self.enforce_heap_limit(&slot)?;
        }
        match result {
            Err(error) if error.kind() == ErrorKind::Unknown => {
                Err(error.with_kind(ErrorKind::Failed).hint("its pages were lost; open the page again"))
            }
            result => {
                *stored_context = Some(context);
                result
            }
        }
    }

    /// Whether the browser's processes were started by something other than the hub.
    fn is_remote(&self) -> bool {
        self.external_server.is_some() || self.settings.cdp_url.is_some()
    }

    async fn acquire_permit(self: &Arc<Self>, outermost: &Call) -> Result<Box<dyn Any + Send + Sync>> {
        let permit = self.limiter.acquire().await?;
        Ok(Box::new(BrowserPermit { browser: Arc::downgrade(self), call_id: outermost.id.clone(), _permit: permit }))
    }

    fn record_use(self: &Arc<Self>) {
        let previous_use = self.last_used.lock().replace(Instant::now());
        if previous_use.is_none() {
            tokio::spawn(Self::cleanup_loop(Arc::downgrade(self)));
        }
    }

    async fn open_context(&self, profile: Option<String>) -> Result<BrowserContext> {
        let (transport, server) = match self.external_server.clone() {
            Some(transport) => (transport?, None),
            None => {
                let server = self.ensure_server_started().await?;
                (server.transport.clone(), Some(server))
            }
        };
        let client = StandaloneMcpClient::open(&self.connectors, BrowserSettings::CONNECTOR, transport)
            .await
            .map_err(|error| error.with_kind(ErrorKind::Failed).about("the browser's server"))?;
        BrowserContext::open(client, server, profile, &self.store).await
    }

    async fn ensure_server_started(&self) -> Result<Arc<PlaywrightServer>> {
        let mut managed_server = self.managed_server.lock().await;
        let running = managed_server.take().filter(|server| server.exit_reason.get().is_none());
        let server = match running {
            Some(server) => server,
            None => Arc::new(PlaywrightServer::start(&self.settings, &self.connectors).await?),
        };
        *managed_server = Some(server.clone());
        Ok(server)
    }

    /// A remote browser's processes cannot be measured or killed, so the page that exceeds the limit is closed.
    fn enforce_heap_limit(&self, active: &ContextSlot) -> Result<()> {
        if self.contexts.total_heap_bytes() <= self.settings.memory.0 {
            return Ok(());
        }
        active.heap_bytes.store(0, Ordering::Relaxed);
        Err(playwright::memory_limit_error("the page was closed", self.settings.memory))
    }

    /// Closes idle contexts, and stops the managed server once the whole browser is idle.
    async fn cleanup_loop(browser: Weak<Self>) {
        loop {
            tokio::time::sleep(CLEANUP_INTERVAL).await;
            let Some(browser) = browser.upgrade() else { return };
            let idle_timeout = browser.settings.idle.0;
            let is_in_use = browser.limiter.is_in_use();
            browser.contexts.remove_idle(idle_timeout);
            if is_in_use {
                *browser.last_used.lock() = Some(Instant::now());
            } else if browser.last_used.lock().is_some_and(|last_used| last_used.elapsed() > idle_timeout) {
                *browser.managed_server.lock().await = None;
            }
        }
    }
}

/// The connector named `playwright` takes precedence over `browser.mcp_url`.
fn external_transport(settings: &BrowserSettings, connector: Option<&Connector>) -> Option<Result<Transport>> {
    if let Some(connector) = connector {
        let disabled = || Error::failed("the connector \"playwright\", which is the browser, is disabled");
        return Some(connector.transport.clone().ok_or_else(disabled));
    }
    let url = settings.mcp_url.as_ref()?.parse().context(|| "`browser.mcp_url` is not a valid URL");
    Some(url.map(|url| Transport::plain_http(url, Default::default())))
}

/// Identifies whose context a call uses: its run's, or else its session's, or else its outermost call's.
fn context_owner(call: &Call, outermost: &Call) -> String {
    let caller = &call.context.caller;
    if let Some(run_id) = call.context.run_id() {
        run_id.to_owned()
    } else if let Some(session) = &caller.session {
        format!("{session} {}", caller.name())
    } else {
        outermost.id.clone()
    }
}
