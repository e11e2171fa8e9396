//! The forms that have been submitted in the console, so that no replica acts on one twice.

use std::time::Duration;

use super::Store;
use crate::clock;
use crate::error::Result;

const RETENTION: Duration = Duration::from_secs(86_400);

impl Store {
    /// Returns false if the key is already claimed.
    pub fn claim_submission(&self, key: &str) -> Result<bool> {
        let claim = "INSERT INTO idempotency_keys VALUES (?, NULL, ?) ON CONFLICT DO NOTHING";
        Ok(self.write(|db| db.execute(claim, (key, clock::from_now(RETENTION))))? > 0)
    }

    pub fn finish_submission(&self, key: &str) -> Result<()> {
        self.claim_submission(&format!("{key}:done")).map(drop)
    }

    pub fn is_submission_finished(&self, key: &str) -> Result<bool> {
        let find = "SELECT true FROM idempotency_keys WHERE key = ?";
        Ok(self.read(|db| db.query_scalar::<bool>(find, [format!("{key}:done")]))?.is_some())
    }

    pub fn release_submission(&self, key: &str) -> Result<()> {
        self.write(|db| db.execute("DELETE FROM idempotency_keys WHERE key = ?", [key])).map(drop)
    }
}
