//! How every process learns that a token, a grant, a stored server or a connected account has changed.

use super::Store;
use super::cache::{CACHE_LIFETIME, Cache};
use super::sql::Connection;
use crate::error::Result;
use crate::process::blocking;

pub(super) fn count_change(db: &Connection) -> Result<()> {
    let increment =
        "INSERT INTO changes VALUES ('access', 1) ON CONFLICT (topic) DO UPDATE SET version = changes.version + 1";
    db.execute(increment, ()).map(drop)
}

impl Store {
    /// Returns a number that differs after each change.
    pub fn access_version(&self) -> Result<Option<i64>> {
        self.read(|db| db.query_scalar("SELECT version FROM changes WHERE topic = 'access'", ()))
    }

    /// Once this returns, no replica checks a call against the earlier state.
    pub(super) fn change_access<T>(&self, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        let result = self.write_synced(|db| count_change(db).and_then(|()| work(db)))?;
        self.wait_for_caches();
        Ok(result)
    }

    pub(super) fn wait_for_caches(&self) {
        if self.is_shared() {
            blocking(|| std::thread::sleep(CACHE_LIFETIME));
        }
    }

    /// SQLite is as quick as a cache, so it has none.
    pub(super) fn read_cached<T: Clone>(
        &self,
        cache: &Cache<T>,
        key: &str,
        work: impl FnOnce(&Connection) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if self.is_shared() { cache.get_or_load(key, || self.read(work)) } else { self.read(work) }
    }
}
