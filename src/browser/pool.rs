//! Stores browser contexts between actions. Removing a context from the pool closes it once no action uses it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::context::BrowserContext;

/// The limit on contexts that outlive their calls. Beyond it, the least recently used one is closed.
const MAX_IDLE_CONTEXTS: usize = 32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ContextKey {
    /// The run or the session, or else the outermost call.
    pub owner: String,
    pub profile: Option<String>,
}

pub struct ContextSlot {
    /// The lock makes an owner's actions run one at a time.
    pub context: tokio::sync::Mutex<Option<BrowserContext>>,
    pub last_used: Mutex<Instant>,
    /// The size of the page's JavaScript heap. It is measured only in a remote browser.
    pub heap_bytes: AtomicUsize,
}

impl ContextSlot {
    fn empty() -> Self {
        Self {
            context: tokio::sync::Mutex::new(None),
            last_used: Mutex::new(Instant::now()),
            heap_bytes: AtomicUsize::new(0),
        }
    }
}

pub struct ContextPool {
    slots: Mutex<HashMap<ContextKey, Arc<ContextSlot>>>,
    max_concurrent_calls: usize,
}

impl ContextPool {
    pub fn new(max_concurrent_calls: usize) -> Self {
        Self { slots: Mutex::default(), max_concurrent_calls }
    }

    pub fn get_or_insert(&self, key: &ContextKey) -> Arc<ContextSlot> {
        let mut slots = self.slots.lock();
        if !slots.contains_key(key) && slots.len() >= MAX_IDLE_CONTEXTS + self.max_concurrent_calls {
            let least_recently_used = slots.iter().min_by_key(|(_, slot)| *slot.last_used.lock());
            if let Some(evicted_key) = least_recently_used.map(|(key, _)| key.clone()) {
                slots.remove(&evicted_key);
            }
        }
        slots.entry(key.clone()).or_insert_with(|| Arc::new(ContextSlot::empty())).clone()
    }

    pub fn remove_owned_by(&self, owner: &str) {
        self.slots.lock().retain(|key, _| key.owner != owner);
    }

    pub fn remove_idle(&self, idle_timeout: Duration) {
        self.slots.lock().retain(|_, slot| {
            let is_in_use = Arc::strong_count(slot) > 1;
            is_in_use || slot.last_used.lock().elapsed() < idle_timeout
        });
    }

    pub fn total_heap_bytes(&self) -> usize {
        self.slots.lock().values().map(|slot| slot.heap_bytes.load(Ordering::Relaxed)).sum()
    }
}
