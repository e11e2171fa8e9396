//! Group commit for runs' journals: one statement checks the leases of many steps and writes them.
//!
//! It takes only the usual case. If a run is locked, has lost its lease or is ending, its step is left to the caller,
//! so that no run holds up the others.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio_postgres::types::Type;

use super::errors::Failure;
use super::pool::{Pool, RUNTIME, wait};
use super::values::to_arrays;
use crate::error::Result;
use crate::process::blocking;
use crate::store::crash_point::crash_point;
use crate::store::sql::SqlValue;

/// Returns the numbers of the steps that it wrote, from 1. A finished step is never replaced here, in case a
/// statement that timed out reaches the server late.
const WRITE_STEPS: &str = "WITH owned AS (
        SELECT batch.* FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)
            WITH ORDINALITY AS batch (run, position, branch, kind, name, status, tries, undoable, value, sealed, error,
                started, duration_ms, once, interruptions, retry_at, holder, number)
        JOIN runs ON runs.id = batch.run AND runs.holder = batch.holder AND runs.error IS NULL
        FOR SHARE OF runs SKIP LOCKED
    ), written AS (
        INSERT INTO steps
        SELECT run, position, branch, kind, name, status, tries, undoable, value, sealed, error, started, duration_ms,
            once, interruptions, retry_at FROM owned
        ON CONFLICT (run, position, branch_hash) DO UPDATE
        SET name = excluded.name, status = excluded.status, tries = excluded.tries, undoable = excluded.undoable,
            value = excluded.value, sealed = excluded.sealed, error = excluded.error, started = excluded.started,
            duration_ms = excluded.duration_ms, once = excluded.once, interruptions = excluded.interruptions,
            retry_at = excluded.retry_at
        WHERE steps.status IN ('running', 'waiting')
        RETURNING run, position, branch
    )
    SELECT number FROM owned JOIN written USING (run, position, branch)";
const TEXT: Type = Type::TEXT_ARRAY;
const INTEGER: Type = Type::INT8_ARRAY;
const BYTES: Type = Type::BYTEA_ARRAY;
const TYPES: [Type; 17] = [
    TEXT, INTEGER, TEXT, TEXT, TEXT, TEXT, INTEGER, INTEGER, TEXT, BYTES, TEXT, INTEGER, INTEGER, INTEGER, INTEGER,
    INTEGER, TEXT,
];
const MAX_BATCH_SIZE: usize = 64;

struct Request {
    /// The step's row, followed by the owner of the run's lease.
    values: Vec<SqlValue<'static>>,
    is_written: oneshot::Sender<Result<bool, Failure>>,
}

pub struct JournalWriter(mpsc::UnboundedSender<Request>);

impl JournalWriter {
    pub fn spawn(pool: Arc<Pool>) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        RUNTIME.spawn(write_batches(pool, requests));
        Self(sender)
    }

    /// Returns whether the step was written.
    pub fn try_write(&self, step: Vec<SqlValue>, lease_owner: &str) -> Result<bool> {
        let values = step.into_iter().chain([SqlValue::Text(lease_owner.into())]).map(SqlValue::into_owned).collect();
        let (is_written, result) = oneshot::channel();
        crash_point();
        _ = self.0.send(Request { values, is_written });
        let is_written = blocking(|| wait(result)).unwrap_or(Ok(false))?;
        crash_point();
        Ok(is_written)
    }
}

async fn write_batches(pool: Arc<Pool>, mut requests: mpsc::UnboundedReceiver<Request>) {
    let mut batch = Vec::new();
    while requests.recv_many(&mut batch, MAX_BATCH_SIZE).await > 0 {
        let columns = to_arrays(batch.iter().map(|request| request.values.as_slice()), &TYPES);
        let result = pool.query(WRITE_STEPS, &columns).await;
        let written = result.map(|result| HashSet::<i64>::from_iter(result.rows.iter().map(|row| row.get(0))));
        for (number, request) in (1..).zip(batch.drain(..)) {
            _ = request
                .is_written
                .send(written.as_ref().map(|numbers| numbers.contains(&number)).map_err(Clone::clone));
        }
    }
}
