//! Deleting ended runs, and whatever has expired.
//!
//! A run is deleted only together with its parent, which would otherwise start it again when it is resumed.

use std::collections::BTreeSet;

use super::sql::{Connection, LockMode};
use super::{AuditRow, Run, Store, audit, pinned_scripts, runs};
use crate::clock::{self, Millis};
use crate::domain::{Caller, TriggerKind};
use crate::error::{Error, Result};
use crate::value::json;

/// How long after its arrival a delivery's repeat is still recognized, even if its run is deleted.
const REPEAT_WINDOW: Millis = 30 * 86_400_000;
/// Other writers wait for a batch, so it is small.
const RUNS_PER_BATCH: u32 = 50;
const ROWS_PER_BATCH: usize = 1000;
/// Each with its primary key.
const EXPIRING_TABLES: [(&str, &str); 8] = [
    ("kept_values", "key"),
    ("signals", "id"),
    ("idempotency_keys", "key"),
    ("oauth_clients", "id"),
    ("oauth_grants", "id"),
    ("oauth_tokens", "hash"),
    ("messaging_requests", "id"),
    ("messaging_windows", "id"),
];

impl Store {
    /// Returns the number of runs deleted, which includes its descendants.
    pub fn delete_run(&self, by: &Caller, id: &str) -> Result<usize> {
        self.write_erasing(|db| {
            let run = runs::lock(db, id)?;
            if let Some(parent) = &run.parent {
                return Err(Error::failed(format!("run {id} is part of run {parent}"))
                    .hint(format!("`hubrun runs delete {parent}` deletes both")));
            }
            let details = json!({ "run": id, "flow": run.flow });
            let family = with_descendants(db, run)?;
            if let Some(refusal) = refusal(db, &family)? {
                return Err(refusal);
            }
            delete(db, &family)?;
            audit::insert(db, &AuditRow::action(by, "run-delete", details))?;
            Ok(family.len())
        })
    }

    /// Deletes a batch of the runs that ended before `time`. Returns whether there may be more.
    pub fn delete_old_runs(&self, time: Millis) -> Result<bool> {
        let find = "SELECT * FROM runs AS old WHERE ended < ? AND ended IS NOT NULL AND parent IS NULL
                    AND NOT EXISTS (SELECT 1 FROM runs WHERE parent = old.id AND ended IS NULL)
                    AND id NOT IN (SELECT waits_for FROM held_calls) ORDER BY ended LIMIT ?";
        if self.read(|db| db.query_first(find, (time, 1_u32), |_| Ok(())))?.is_none() {
            return Ok(false);
        }
        self.write_erasing(|db| {
            // Replicas take turns, so that each sees which scripts the others have left unused.
            db.lock("retention", "", LockMode::Exclusive)?;
            let mut deletable = Vec::new();
            for run in db.query_all(&format!("{find} FOR UPDATE SKIP LOCKED"), (time, RUNS_PER_BATCH), Run::read)? {
                let family = with_descendants(db, run)?;
                if refusal(db, &family)?.is_none() {
                    deletable.extend(family);
                }
            }
            delete(db, &deletable)?;
            Ok(!deletable.is_empty())
        })
    }

    /// Deletes a batch of the rows that have expired. Returns whether there may be more.
    pub fn delete_expired(&self) -> Result<bool> {
        let mut has_more = false;
        for (table, id) in EXPIRING_TABLES {
            let expired = format!("SELECT {id} FROM {table} WHERE expires <= ?1 LIMIT {ROWS_PER_BATCH}");
            if self.read(|db| db.query_first(&expired, [clock::now()], |_| Ok(())))?.is_some() {
                // The second condition spares a value that is set again meanwhile.
                let delete = format!("DELETE FROM {table} WHERE {id} IN ({expired}) AND expires <= ?1");
                has_more |= self.write_erasing(|db| db.execute(&delete, [clock::now()]))? == ROWS_PER_BATCH;
            }
        }
        Ok(has_more)
    }
}

/// Locks them too.
fn with_descendants(db: &Connection, run: Run) -> Result<Vec<Run>> {
    let children = db.query_all("SELECT * FROM runs WHERE parent = ? FOR UPDATE", [&run.id], Run::read)?;
    let mut family = vec![run];
    for child in children {
        family.extend(with_descendants(db, child)?);
    }
    Ok(family)
}

fn refusal(db: &Connection, family: &[Run]) -> Result<Option<Error>> {
    if let Some(Run { id, .. }) = family.iter().find(|run| run.ended.is_none()) {
        return Ok(Some(
            Error::failed(format!("run {id} has not ended")).hint(format!("`hubrun runs cancel {id}` ends it")),
        ));
    }
    let id = &family[0].id;
    let is_awaited = db.query_scalar::<bool>("SELECT true FROM held_calls WHERE waits_for = ?", [id])?.is_some();
    Ok(is_awaited.then(|| Error::failed(format!("a conversation has not been told yet how run {id} ended"))))
}

fn delete(db: &Connection, runs: &[Run]) -> Result<()> {
    for run in runs {
        db.execute("DELETE FROM steps WHERE run = ?", [&run.id])?;
        db.execute("DELETE FROM approvals WHERE run = ?", [&run.id])?;
        db.execute("DELETE FROM idempotency_keys WHERE run = ? AND expires IS NULL", [&run.id])?;
        let repeats_until = run.created + REPEAT_WINDOW;
        if run.trigger.kind == TriggerKind::Webhook && repeats_until > clock::now() {
            let keep_key = "INSERT INTO idempotency_keys SELECT key, id, ?1 FROM runs WHERE id = ?2 AND key IS NOT NULL
                            ON CONFLICT (key) DO UPDATE SET run = ?2, expires = ?1";
            db.execute(keep_key, (repeats_until, &run.id))?;
        }
        db.execute("DELETE FROM runs WHERE id = ?", [&run.id])?;
    }
    pinned_scripts::delete_unused(db, &BTreeSet::from_iter(runs.iter().map(|run| run.scripts.clone())))
}
