//! A row of the `locks` table, renewed for as long as this process has it.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::pool::{Pool, RUNTIME, wait};
use super::values::to_param;
use crate::clock;
use crate::process::blocking;
use crate::store::sql::SqlValue;

/// A row that expired while the process was frozen is its own again, unless another has taken it.
const RENEW: &str = "INSERT INTO locks VALUES ($1, $2, $3)
    ON CONFLICT (name) DO UPDATE SET expires = $3 WHERE locks.holder = $2";
const RELEASE: &str = "DELETE FROM locks WHERE name = $1 AND holder = $2";

pub struct LockRow {
    release: CancellationToken,
    task: JoinHandle<()>,
}

impl LockRow {
    pub(super) fn spawn(pool: Arc<Pool>, name: &str, holder: &str, lease: Duration) -> Self {
        let [name, holder] = [name, holder].map(|text| SqlValue::Text(text.to_owned().into()));
        let release = CancellationToken::new();
        let released = release.clone();
        let task = RUNTIME.spawn(async move {
            while tokio::time::timeout(lease / 3, released.cancelled()).await.is_err() {
                let expires = SqlValue::Integer(clock::from_now(lease));
                _ = pool.query(RENEW, &[&name, &holder, &expires].map(to_param)).await;
            }
            _ = pool.query(RELEASE, &[&name, &holder].map(to_param)).await;
        });
        Self { release, task }
    }
}

impl Drop for LockRow {
    /// This waits, because the process may be about to exit.
    fn drop(&mut self) {
        self.release.cancel();
        _ = blocking(|| wait(&mut self.task));
    }
}
