//! Sums of the audit log by minute, hour and day, so that a plot costs the same however many calls there were.
//!
//! Rows are added in the order of their arrival, each once. Nested calls and the hub's own actions do not count.

use std::collections::HashMap;

use serde::Serialize;

use super::Store;
use super::audit_queries::arrival_queries;
use super::sql::{Connection, Dialect, Row, params};
use crate::clock::{self, Millis};
use crate::error::Result;

/// The length of each period, and how many of them are kept.
pub const PERIODS: [(Millis, i64); 3] = [(60_000, 60), (3_600_000, 24), (86_400_000, 30)];
/// On SQLite, others wait for a batch.
const MAX_BATCH_ROWS: i64 = 20_000;
const EVERYONE: &str = "";
const IS_COUNTED: &str = "parent IS NULL AND tool NOT LIKE 'hubrun:%' AND NOT (outcome = 'unknown' AND reason IS NULL)";

#[derive(Clone, Copy, Default, Serialize)]
pub struct CallCount {
    pub start: Millis,
    pub calls: i64,
    pub errors: i64,
    pub total_ms: f64,
}

impl CallCount {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self { start: row.get(0)?, calls: row.get(1)?, errors: row.get(2)?, total_ms: row.get(3)? })
    }
}

impl Store {
    /// Adds a batch of the rows that have arrived. Returns whether there may be more.
    pub fn count_new_calls(&self) -> Result<bool> {
        let (newest, _) = arrival_queries(self.dialect());
        let is_current = format!("SELECT position = ({newest}) FROM call_counts_cursor");
        if self.read(|db| db.query_scalar(&is_current, ()))? == Some(true) {
            return Ok(false);
        }
        // PostgreSQL has no batches, so its first sum after a `migrate` may take long.
        if self.is_shared() { self.write_bulk(count_batch) } else { self.write(count_batch) }
    }

    /// Returns the periods since `since` that had a call, of one caller or of everyone.
    pub fn call_counts(&self, caller: Option<&str>, period: Millis, since: Millis) -> Result<Vec<CallCount>> {
        self.import_audit_files()?;
        self.count_new_calls()?;
        let query =
            "SELECT start, calls, errors, total_ms FROM call_counts WHERE period = ? AND caller = ? AND start >= ?";
        self.read(|db| db.query_all(query, (period, caller.unwrap_or(EVERYONE), since), CallCount::read))
    }
}

fn count_batch(db: &Connection) -> Result<bool> {
    let (newest, arrivals) = arrival_queries(db.dialect());
    let from: String = db.query_scalar("SELECT position FROM call_counts_cursor FOR UPDATE", ())?.unwrap_or_default();
    let mut to: String = db.query_scalar(newest, ())?.unwrap_or_default();
    let batch_end = from.parse::<i64>().map(|sequence_number| sequence_number + MAX_BATCH_ROWS).unwrap_or_default();
    let has_more = db.dialect() == Dialect::Sqlite && to.parse::<i64>().is_ok_and(|newest| newest > batch_end);
    if has_more {
        to = batch_end.to_string();
    }
    let query = format!(
        "SELECT time / 60000 * 60000, count(*), count(*) FILTER (WHERE outcome NOT IN ('ok', 'held')), sum(duration_ms), caller
         FROM ({arrivals}) AS arrived WHERE {IS_COUNTED} GROUP BY 1, 5"
    );
    let minutes = db.query_all(&query, [&from, &to], |row| Ok((row.get::<String>(4)?, CallCount::read(row)?)))?;
    for (period, kept) in PERIODS {
        add_to_period(db, &minutes, period, clock::now() - period * kept)?;
    }
    db.execute("UPDATE call_counts_cursor SET position = ?", [to])?;
    Ok(has_more)
}

fn add_to_period(db: &Connection, minutes: &[(String, CallCount)], period: Millis, oldest: Millis) -> Result<()> {
    let mut sums = HashMap::<_, CallCount>::new();
    for (caller, minute) in minutes.iter().filter(|(_, minute)| minute.start >= oldest) {
        for name in [caller.as_str(), EVERYONE] {
            let sum = sums.entry((name, minute.start / period * period)).or_default();
            sum.calls += minute.calls;
            sum.errors += minute.errors;
            sum.total_ms += minute.total_ms;
        }
    }
    let upsert = "INSERT INTO call_counts VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (period, caller, start) DO UPDATE
        SET calls = call_counts.calls + ?4, errors = call_counts.errors + ?5, total_ms = call_counts.total_ms + ?6";
    for ((name, start), sum) in sums {
        db.execute(upsert, params![period, name, start, sum.calls, sum.errors, sum.total_ms])?;
        db.execute(
            "DELETE FROM call_counts WHERE period = ? AND caller = ? AND start < ?",
            (period, name, oldest - period),
        )?;
    }
    Ok(())
}
