//! The work that waits, across all of a hub's processes.

use super::Store;
use crate::clock::{self, Millis};
use crate::error::Result;

pub struct Backlog {
    /// The flow, the reason, and how many runs.
    pub waiting_runs: Vec<(String, String, i64)>,
    pub pending_approvals: i64,
    /// When the oldest of them was requested.
    pub oldest_approval: Option<Millis>,
}

impl Store {
    pub fn backlog(&self) -> Result<Backlog> {
        let runs = "SELECT flow, coalesce(wait_reason, ''), count(*) FROM runs
                    WHERE ended IS NULL AND status = 'waiting' GROUP BY 1, 2 ORDER BY 1, 2";
        let approvals = "SELECT count(*), min(created) FROM approvals WHERE status = 'pending' AND expires > ?";
        self.read(|db| {
            let waiting_runs = db.query_all(runs, (), |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
            let pending = db.query_first(approvals, [clock::now()], |row| Ok((row.get(0)?, row.get(1)?)))?;
            let (pending_approvals, oldest_approval) = pending.unwrap_or_default();
            Ok(Backlog { waiting_runs, pending_approvals, oldest_approval })
        })
    }
}
