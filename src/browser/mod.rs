//! One browser for the hub. Each outermost call, conversation, run or MCP client has a context of its own in it.

mod context;
mod playwright;
mod tools;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::connector::{Client, Connectors};
use crate::domain::{BrowserSettings, Call, Connector, Output, Transport};
use crate::error::{Context as _, Error, ErrorKind, Result};
use crate::store::Store;
use crate::value::Value;
use context::Context;
use playwright::Playwright;

/// Past this many contexts that outlast their calls, the one that has been idle longest is closed.
const MOST_LASTING: usize = 32;
const TIDY_EVERY: Duration = Duration::from_millis(500);

/// It lives while some version of the hub has these settings, and starts nothing until it is used.
pub struct Browser {
    settings: BrowserSettings,
    /// A Playwright MCP server that is not the hub's own, or why that cannot be used.
    given: Option<Result<Transport>>,
    connectors: Arc<Connectors>,
    store: Arc<Store>,
    turns: Arc<Semaphore>,
    waiting: AtomicUsize,
    own: tokio::sync::Mutex<Option<Arc<Playwright>>>,
    places: Mutex<HashMap<Key, Arc<Place>>>,
    last_used: Mutex<Option<Instant>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    /// The run or the session, or else the outermost call.
    owner: String,
    profile: Option<String>,
}

/// Where an owner's context is. Its actions take turns.
struct Place {
    context: tokio::sync::Mutex<Option<Context>>,
    used: Mutex<Instant>,
    /// What its page's scripts hold, in a browser that runs elsewhere.
    heap: AtomicUsize,
}

/// An outermost call's turn at the browser. The contexts that were its alone end with it.
struct Turn {
    browser: Weak<Browser>,
    call: String,
    _permit: OwnedSemaphorePermit,
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(browser) = self.browser.upgrade() {
            browser.places.lock().retain(|key, _| key.owner != self.call);
        }
    }
}

impl Browser {
    /// `running` goes on if nothing about it has changed.
    pub fn configure(
        running: Option<Arc<Self>>,
        settings: &BrowserSettings,
        connector: Option<&Connector>,
        connectors: &Arc<Connectors>,
        store: &Arc<Store>,
    ) -> Arc<Self> {
        let disabled = || Error::failed("the connector \"playwright\", which is the browser, is disabled");
        let remote = |url: &String| {
            let url = url.parse().context(|| "`browser.mcp_url` is wrong")?;
            Ok(Transport::plain_http(url, Default::default()))
        };
        let given = connector
            .map(|connector| connector.transport.clone().ok_or_else(disabled))
            .or(settings.mcp_url.as_ref().map(remote));
        running.filter(|running| (&running.settings, &running.given) == (settings, &given)).unwrap_or_else(|| {
            let (waiting, own, places, last_used) = Default::default();
            let turns = Arc::new(Semaphore::new(settings.concurrent.get().min(Semaphore::MAX_PERMITS)));
            let (settings, connectors, store) = (settings.clone(), connectors.clone(), store.clone());
            Arc::new(Self { settings, given, connectors, store, turns, waiting, own, places, last_used })
        })
    }

    /// What is not installed, if anything.
    pub fn missing(&self) -> Option<Error> {
        playwright::command(&self.settings).err().filter(|_| self.given.is_none())
    }

    async fn act(self: &Arc<Self>, call: &Call, tool: &str, args: Value) -> Result<Output> {
        let (context, outermost) = (&call.context, call.self_and_ancestors().last().unwrap_or(call));
        outermost.browser_permit.get_or_try_init(|| self.take_turn(outermost)).await?;
        let script = call.allowlist_owner().filter(|governor| governor.agent_options.is_none());
        let session = context.caller.session.as_ref().map(|session| format!("{session} {}", context.caller.name()));
        let owner = context.run_id().map(String::from).or(session).unwrap_or_else(|| outermost.id.clone());
        let key = Key { owner, profile: script.and_then(|script| script.uses.profile.clone()) };
        let place = self.place(&key);
        let mut kept = place.context.lock().await;
        if tool == "browser_close" {
            kept.take();
            return Ok(Value::from("The tabs are closed.").into());
        }
        // It is out of its place while it acts, so if the call ends meanwhile, the page that hangs is closed.
        let mut context = match kept.take() {
            Some(context) => context,
            None => self.open(key.profile).await?,
        };
        let result = context.act(script, tool, args, &self.store).await;
        *place.used.lock() = Instant::now();
        if self.given.is_some() || self.settings.cdp_url.is_some() {
            place.heap.store(context.heap().await, Ordering::Relaxed);
            self.weigh_heaps(&place)?;
        }
        match result {
            Err(lost) if lost.kind() == ErrorKind::Unknown => {
                Err(lost.with_kind(ErrorKind::Failed).hint("its pages are gone: begin again"))
            }
            result => {
                *kept = Some(context);
                result
            }
        }
    }

    async fn take_turn(self: &Arc<Self>, outermost: &Call) -> Result<Box<dyn std::any::Any + Send + Sync>> {
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }
        let _permit = match self.turns.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                let (ahead, _waiting) = (self.waiting.fetch_add(1, Ordering::Relaxed), Waiting(&self.waiting));
                if ahead >= self.settings.queued {
                    return Err(Error::failed("the browser is busy; try again")
                        .hint("the hub's `browser.concurrent` and `browser.queued` set this"));
                }
                self.turns.clone().acquire_owned().await.context(|| "the browser has closed")?
            }
        };
        Ok(Box::new(Turn { browser: Arc::downgrade(self), call: outermost.id.clone(), _permit }))
    }

    fn place(self: &Arc<Self>, key: &Key) -> Arc<Place> {
        if self.last_used.lock().replace(Instant::now()).is_none() {
            tokio::spawn(Self::keep_tidy(Arc::downgrade(self)));
        }
        let mut places = self.places.lock();
        if !places.contains_key(key) && places.len() >= MOST_LASTING + self.settings.concurrent.get() {
            let idlest = places.iter().min_by_key(|(_, place)| *place.used.lock()).map(|(key, _)| key.clone());
            idlest.and_then(|idlest| places.remove(&idlest));
        }
        let empty = || Arc::new(Place { context: None.into(), used: Instant::now().into(), heap: 0.into() });
        places.entry(key.clone()).or_insert_with(empty).clone()
    }

    async fn open(&self, profile: Option<String>) -> Result<Context> {
        let (transport, server) = match self.given.clone() {
            Some(given) => (given?, None),
            None => {
                let mut own = self.own.lock().await;
                let server = match own.take().filter(|server| server.end.get().is_none()) {
                    Some(server) => server,
                    None => Arc::new(Playwright::start(&self.settings, &self.connectors).await?),
                };
                (own.insert(server).transport.clone(), own.clone())
            }
        };
        let client = Client::open(&self.connectors, BrowserSettings::CONNECTOR, transport).await;
        Context::open(
            client.map_err(|error| error.with_kind(ErrorKind::Failed).about("the browser's server"))?,
            server,
            profile,
            &self.store,
        )
        .await
    }

    /// The processes of a browser that runs elsewhere cannot be weighed or ended, so the page that goes over is closed.
    fn weigh_heaps(&self, acting: &Place) -> Result<()> {
        if self.places.lock().values().map(|place| place.heap.load(Ordering::Relaxed)).sum::<usize>()
            <= self.settings.memory.0
        {
            return Ok(());
        }
        acting.heap.store(0, Ordering::Relaxed);
        Err(playwright::over("the page was closed", self.settings.memory))
    }

    async fn keep_tidy(browser: Weak<Self>) {
        loop {
            tokio::time::sleep(TIDY_EVERY).await;
            let Some(browser) = browser.upgrade() else { return };
            let (idle, is_in_use) =
                (browser.settings.idle.0, browser.turns.available_permits() < browser.settings.concurrent.get());
            browser.places.lock().retain(|_, place| Arc::strong_count(place) > 1 || place.used.lock().elapsed() < idle);
            if is_in_use {
                browser.last_used.lock().replace(Instant::now());
            } else if browser.last_used.lock().is_some_and(|then| then.elapsed() > idle) {
                browser.own.lock().await.take();
            }
        }
    }
}
