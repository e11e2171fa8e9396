//! Group commit for the audit log: the rows that arrive during one write share the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio_postgres::types::Type;

use super::errors::{Failure, FailureKind};
use super::pool::{Pool, RUNTIME};
use super::values::to_arrays;
use crate::error::{Error, Result};
use crate::store::sql::SqlValue;

/// A guarded call's last row replaces its first.
const UPSERT: &str = "INSERT INTO audit
    SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
    ON CONFLICT (id) DO UPDATE SET args = excluded.args, outcome = excluded.outcome, reason = excluded.reason,
        duration_ms = excluded.duration_ms, written_by = excluded.written_by
    WHERE audit.outcome = 'unknown' AND audit.reason IS NULL";
const MAX_BATCH_SIZE: usize = 1000;
/// The oldest rows of an outage are kept, since they are of the calls that ran.
const MAX_UNWRITTEN_ROWS: usize = 10_000;
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// The values of a row, in the order of the table's columns.
type Values = Vec<SqlValue<'static>>;

struct Request {
    /// The row with its id. Without one, the request only waits for those before it.
    row: Option<(String, Values)>,
    result: oneshot::Sender<Result<()>>,
}

pub struct AuditWriter(mpsc::UnboundedSender<Request>);

/// The row is written whether or not anyone waits for it.
pub struct AuditReceipt(oneshot::Receiver<Result<()>>);

impl AuditReceipt {
    pub async fn committed(self) -> Result<()> {
        self.0.await.unwrap_or_else(|_| Err(Error::failed("the audit log is closed")))
    }
}

impl AuditWriter {
    pub fn spawn(pool: Arc<Pool>) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        RUNTIME.spawn(write_batches(pool, requests));
        Self(sender)
    }

    pub fn queue(&self, id: String, values: Values) -> AuditReceipt {
        self.send(Some((id, values)))
    }

    pub fn flush(&self) -> AuditReceipt {
        self.send(None)
    }

    fn send(&self, row: Option<(String, Values)>) -> AuditReceipt {
        let (result, receipt) = oneshot::channel();
        _ = self.0.send(Request { row, result });
        AuditReceipt(receipt)
    }
}

/// A row that an outage keeps out is reported as failed, and is still written when the database is back.
async fn write_batches(pool: Arc<Pool>, mut requests: mpsc::UnboundedReceiver<Request>) {
    let mut unwritten = BTreeMap::new();
    let mut batch = Vec::new();
    loop {
        tokio::select! {
            count = requests.recv_many(&mut batch, MAX_BATCH_SIZE) => if count == 0 { return },
            () = tokio::time::sleep(RETRY_DELAY), if !unwritten.is_empty() => {}
        }
        unwritten.extend(batch.iter_mut().filter_map(|request| request.row.take()));
        let result = write(&pool, &unwritten).await;
        if !matches!(result, Err(Failure { kind: FailureKind::Outage, .. })) {
            unwritten.clear();
        }
        while unwritten.len() > MAX_UNWRITTEN_ROWS {
            unwritten.pop_last();
        }
        for request in batch.drain(..) {
            _ = request.result.send(result.clone().map_err(Error::from));
        }
    }
}

async fn write(pool: &Pool, rows: &BTreeMap<String, Values>) -> Result<(), Failure> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut client = pool.get().await?;
    let mut types = [Type::TEXT_ARRAY; 15];
    (types[2], types[13]) = (Type::INT8_ARRAY, Type::FLOAT8_ARRAY);
    let columns = to_arrays(rows.values().map(Vec::as_slice), &types);
    client.query(UPSERT, &columns).await.map(drop)
}
