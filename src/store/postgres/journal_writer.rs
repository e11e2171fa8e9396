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

/// The schema defines the function. It returns the numbers of the steps that it wrote, from 1.
const WRITE_STEPS: &str =
    "SELECT write_steps($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)";
const TEXT: Type = Type::TEXT_ARRAY;
const INTEGER: Type = Type::INT8_ARRAY;
const BYTES: Type = Type::BYTEA_ARRAY;
const TYPES: [Type; 18] = [
    TEXT, INTEGER, TEXT, TEXT, TEXT, TEXT, INTEGER, INTEGER, TEXT, BYTES, TEXT, INTEGER, INTEGER, INTEGER, INTEGER,
    INTEGER, TEXT, TEXT,
];
const MAX_BATCH_SIZE: usize = 64;

struct Request {
    /// Each step's row, followed by the owner of the run's lease.
    rows: Vec<Vec<SqlValue<'static>>>,
    is_written: oneshot::Sender<Result<bool, Failure>>,
}

pub struct JournalWriter(mpsc::UnboundedSender<Request>);

impl JournalWriter {
    pub fn spawn(pool: Arc<Pool>) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        RUNTIME.spawn(write_batches(pool, requests));
        Self(sender)
    }

    /// Returns whether all the steps were written. They share a transaction.
    pub fn try_write(&self, steps: Vec<Vec<SqlValue>>, lease_owner: &str) -> Result<bool> {
        let with_owner = |step: Vec<SqlValue>| {
            step.into_iter().chain([SqlValue::Text(lease_owner.into())]).map(SqlValue::into_owned).collect()
        };
        let rows = steps.into_iter().map(with_owner).collect();
        let (is_written, result) = oneshot::channel();
        crash_point();
        _ = self.0.send(Request { rows, is_written });
        let is_written = blocking(|| wait(result)).unwrap_or(Ok(false))?;
        crash_point();
        Ok(is_written)
    }
}

async fn write_batches(pool: Arc<Pool>, mut requests: mpsc::UnboundedReceiver<Request>) {
    let mut batch = Vec::new();
    while requests.recv_many(&mut batch, MAX_BATCH_SIZE).await > 0 {
        let columns = to_arrays(batch.iter().flat_map(|request| &request.rows).map(Vec::as_slice), &TYPES);
        let result = pool.query(WRITE_STEPS, &columns).await;
        let written = result.map(|result| HashSet::<i64>::from_iter(result.rows.iter().map(|row| row.get(0))));
        let mut first = 1;
        for request in batch.drain(..) {
            let mut numbers = first..first + request.rows.len() as i64;
            first = numbers.end;
            let is_written = written.as_ref().map(|written| numbers.all(|number| written.contains(&number)));
            _ = request.is_written.send(is_written.map_err(Clone::clone));
        }
    }
}
