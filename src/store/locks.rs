//! Named locks that hold across all the hub's processes and replicas. A dead replica's expire after `limits.lease`.

use std::path::Path;
use std::time::Duration;

use super::postgres::LockRow;
use super::sql::LockMode;
use super::{FileLock, Store};
use crate::backoff::Backoff;
use crate::clock;
use crate::error::Result;
use crate::value::digest;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(10);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(200);

pub struct Lock {
    _row: Option<LockRow>,
    /// Those who wait on one machine queue for this, so only one of them polls the database.
    _file: FileLock,
}

impl Store {
    pub(super) async fn lock(&self, name: &str) -> Result<Lock> {
        let file = self.lock_file(Path::new(name)).await?;
        let mut backoff = Backoff::new(FIRST_RETRY_DELAY, MAX_RETRY_DELAY);
        loop {
            let row = self.try_lock_row(&digest([name]))?;
            if row.is_some() || !self.is_shared() {
                return Ok(Lock { _row: row, _file: file });
            }
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }

    /// Returns `None` if another holder has it, and always on SQLite.
    pub(super) fn try_lock_row(&self, name: &str) -> Result<Option<LockRow>> {
        let Some(postgres) = self.postgres() else { return Ok(None) };
        let holder = format!("{}/{}", self.process_name()?, clock::random_hex(4));
        let lease = self.lease_duration();
        let is_taken = self.write(|db| {
            db.lock("lock", name, LockMode::Exclusive)?;
            let find = "SELECT holder, expires FROM locks WHERE name = ? FOR UPDATE";
            let is_held =
                db.query_first(find, [name], |row| Ok(self.is_held(Some(&row.get::<String>(0)?), row.get(1)?)))?;
            if is_held == Some(true) {
                return Ok(false);
            }
            let take =
                "INSERT INTO locks VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET holder = ?2, expires = ?3";
            db.execute(take, (name, &holder, clock::from_now(lease))).map(|_| true)
        })?;
        Ok(is_taken.then(|| postgres.keep_lock(name, &holder, lease)))
    }
}
