//! A short-lived cache, which spares PostgreSQL a query for every call.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::Result;

/// Whoever changes a cached value waits this long before reporting success, so no replica uses the old one afterwards.
pub const CACHE_LIFETIME: Duration = Duration::from_millis(100);
const MAX_ENTRIES: usize = 10_000;

pub(super) struct Cache<T>(Mutex<HashMap<String, (Instant, T)>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cache<T> {
    /// `None` is not cached.
    pub fn get_or_load(&self, key: &str, load: impl FnOnce() -> Result<Option<T>>) -> Result<Option<T>> {
        let now = Instant::now();
        if let Some((_, value)) = self.0.lock().get(key).filter(|(expires, _)| *expires > now) {
            return Ok(Some(value.clone()));
        }
        let Some(value) = load()? else { return Ok(None) };
        let mut entries = self.0.lock();
        if entries.len() >= MAX_ENTRIES {
            entries.clear();
        }
        entries.insert(key.to_owned(), (now + CACHE_LIFETIME, value.clone()));
        Ok(Some(value))
    }
}
