//! A run's normal course: it is created, admitted under its flow's `concurrency`, released to wait, and finished.

use super::sql::{Connection, Json, LockMode, params};
use super::wake_ups::Topic;
use super::{Lease, Run, RunStatus, Scripts, Store, StoredValue, Wait, pinned_scripts, runs, schedules, wait};
use crate::clock::{self, Millis};
use crate::domain::{Caller, Trigger};
use crate::error::{Error, ErrorKind, Result};

/// A run that asks for admission locks its flow's queue, and one that ends shares that lock. So either the first sees
/// that the second has ended, or the second sees the first and wakes it.
const FLOW_QUEUE: &str = "flow queue";

pub struct NewRun<'a> {
    /// An idempotency key: a second start with the same key finds the first run.
    pub key: Option<&'a str>,
    pub flow: &'a str,
    pub caller: &'a Caller,
    pub args: StoredValue,
    pub scripts: &'a dyn Scripts,
    pub call: &'a str,
    pub parent: Option<&'a str>,
    pub depth: usize,
    pub dry_run: bool,
    /// `None` for a call.
    pub trigger: Option<&'a Trigger>,
    pub traceparent: Option<String>,
}

impl Store {
    /// Creates a run and claims it. If a run already has the key, returns that run and no lease.
    pub fn create_run(&self, new: &NewRun) -> Result<(Run, Option<Lease>)> {
        let slot_key = new.key.filter(|key| key.starts_with(schedules::RUN_KEY_PREFIX));
        self.transact(slot_key.is_some(), |db| {
            // A key may be a hash of the arguments, so it is stored as a MAC if they contain a secret.
            let secret_key = new.key.filter(|_| new.args.sealed.is_some());
            let key_mac = secret_key.map(|key| self.mac(db, key)).transpose()?;
            let key = key_mac.as_deref().or(new.key);
            if let Some(key) = key {
                db.lock("run key", key, LockMode::Exclusive)?;
                let earlier_forms = secret_key.map(|key| self.earlier_forms(db, key)).transpose()?;
                for form in earlier_forms.iter().flatten().map(String::as_str).chain([key]) {
                    if let Some(existing) = run_with_key(db, form)? {
                        return Ok((existing, None));
                    }
                }
            }
            if let Some(slot_key) = slot_key
                && !schedules::use_slot(db, slot_key)?
            {
                return Err(Error::new(ErrorKind::Cancelled, "the scheduled time has been skipped in the meantime"));
            }
            pinned_scripts::store(db, new.scripts)?;
            let id = clock::random_hex(6);
            db.execute(
                "INSERT INTO runs \
                 (id, key, flow, caller, args, sealed, scripts, call, parent, depth, dry_run, trigger, traceparent,
                  status, created)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'running', ?)",
                params![
                    id,
                    key,
                    new.flow,
                    Json(new.caller),
                    Json(&new.args.masked),
                    new.args.sealed,
                    new.scripts.manifest_hash(),
                    new.call,
                    new.parent,
                    new.depth as u32,
                    new.dry_run,
                    new.trigger.map(Json),
                    new.traceparent,
                    clock::now()
                ],
            )?;
            self.claim_locked(db, runs::load(db, &id)?)
        })
    }

    /// Returns whether the run may begin. At most `concurrency` runs of a flow are in progress, and they are admitted
    /// in the order of their creation.
    pub fn admit_run(&self, lease: &Lease, flow: &str, concurrency: Option<u32>) -> Result<bool> {
        let (is_admitted, has_woken) = self.write_for_run(|db| {
            let Some(limit) = concurrency else {
                lease.check(db)?;
                db.execute("UPDATE runs SET admitted = 1 WHERE id = ? AND admitted = 0", [&lease.run])?;
                return Ok((true, false));
            };
            db.lock(FLOW_QUEUE, flow, LockMode::Exclusive)?;
            lease.check(db)?;
            // Each count stops at the limit, so a long queue costs no more than a short one.
            let admit = "UPDATE runs AS candidate SET admitted = 1 WHERE id = ?1 AND (admitted = 1 OR ?3 >
                (SELECT count(*) FROM (SELECT 1 FROM runs
                    WHERE flow = ?2 AND ended IS NULL AND admitted = 1 AND dry_run = 0 LIMIT ?3) AS in_progress) +
                (SELECT count(*) FROM (SELECT 1 FROM runs
                    WHERE flow = ?2 AND ended IS NULL AND admitted = 0 AND dry_run = 0 AND rowid < candidate.rowid
                    LIMIT ?3) AS ahead))";
            let is_admitted = db.execute(admit, (&lease.run, flow, limit))? > 0;
            // If two runs ended together, both woke this one, so another slot may be free.
            Ok((is_admitted, is_admitted && limit > 1 && wake_next_queued_run(db, flow)?))
        })?;
        if has_woken {
            self.wake(Topic::Runs);
        }
        Ok(is_admitted)
    }

    /// Gives up the lease of a run that has not ended. With a `wait` it is waiting, and without one it was interrupted.
    /// It is due again at `wake`, or when one of its approvals expires.
    pub fn release_run(&self, lease: &Lease, wait: Option<&Wait>, wake: Option<Millis>) -> Result<Run> {
        let run = self.write_for_run(|db| {
            lease.check(db)?;
            let status = if wait.is_some() { RunStatus::Waiting } else { RunStatus::Running };
            db.execute(
                "UPDATE runs SET status = ?2, holder = NULL, worked_ms = worked_ms + ?3, wake = (
                     SELECT min(time) FROM (
                         SELECT wake AS time
                         UNION ALL SELECT ?4
                         UNION ALL SELECT expires FROM approvals \
                             WHERE run = ?1 AND status = 'pending' AND expires > ?5) AS times)
                 WHERE id = ?1",
                params![lease.run, status, lease.active_ms(), wake, lease.claimed_at],
            )?;
            if let Some(wait) = wait {
                wait.write(db, &lease.run)?;
            }
            let run = runs::load(db, &lease.run)?;
            propagate_wait_to_parent(db, &run)?;
            Ok(run)
        })?;
        // It was interrupted, or woken while it was being driven.
        if wait.is_none() || run.wake_at.is_some_and(|wake_at| wake_at <= clock::now()) {
            self.wake(Topic::Runs);
        }
        Ok(run)
    }

    pub fn finish_run(&self, lease: &Lease, outcome: Result<&StoredValue, &Error>) -> Result<Run> {
        let (run, has_woken) = self.write_for_run(|db| {
            lease.check(db)?;
            let has_woken = end_run(db, &runs::load(db, &lease.run)?, outcome)?;
            Ok((runs::load(db, &lease.run)?, has_woken))
        })?;
        if has_woken {
            self.wake(Topic::Runs);
        }
        Ok(run)
    }
}

/// Stores a run's outcome, and wakes the runs that were waiting for it to end. Returns whether there were any.
pub(super) fn end_run(db: &Connection, run: &Run, outcome: Result<&StoredValue, &Error>) -> Result<bool> {
    let status = match outcome {
        Ok(_) => RunStatus::Done,
        Err(error) if error.kind() == ErrorKind::Cancelled => RunStatus::Cancelled,
        Err(_) => RunStatus::Failed,
    };
    let masked = outcome.ok().map(|value| Json(&value.masked));
    let sealed = outcome.ok().and_then(|value| value.sealed.as_ref());
    let error = outcome.err().map(Json);
    let update = format!(
        "UPDATE runs SET status = ?, value = ?, value_sealed = ?, error = ?, ended = ?, holder = NULL, {} WHERE id = ?",
        wait::CLEAR_COLUMNS
    );
    db.execute(&update, params![status, masked, sealed, error, clock::now(), run.id])?;
    end_waits(db, &run.id)?;
    if let Some(parent) = &run.parent {
        runs::wake(db, parent)?;
    }
    db.lock(FLOW_QUEUE, &run.flow, LockMode::Shared)?;
    Ok(wake_next_queued_run(db, &run.flow)? || run.parent.is_some())
}

/// Closes the run's pending approvals, and leaves the signal that it waits for to another run.
pub(super) fn end_waits(db: &Connection, run_id: &str) -> Result<()> {
    db.execute("UPDATE approvals SET status = 'closed' WHERE run = ? AND status = 'pending'", [run_id])?;
    runs::stop_waiting_for_signal(db, run_id)
}

/// A parent that waits for a child reports whatever the child is now waiting for, and so do the runs above it.
fn propagate_wait_to_parent(db: &Connection, child: &Run) -> Result<()> {
    let (Some(wait), Some(parent)) = (&child.wait, &child.parent) else { return Ok(()) };
    let waits_for_child = "SELECT true FROM runs WHERE id = ? AND status = 'waiting' AND wait_child = ? FOR UPDATE";
    if db.query_scalar::<bool>(waits_for_child, [parent, &child.id])?.is_none() {
        return Ok(());
    }
    wait.for_parent_of(&child.id).write(db, parent)?;
    propagate_wait_to_parent(db, &runs::load(db, parent)?)
}

/// Wakes the flow's oldest run that has not been admitted yet. Returns whether there is one.
fn wake_next_queued_run(db: &Connection, flow: &str) -> Result<bool> {
    let query = "SELECT id FROM runs WHERE flow = ? AND ended IS NULL AND admitted = 0 ORDER BY rowid LIMIT 1";
    let Some(id) = db.query_scalar::<String>(query, [flow])? else { return Ok(false) };
    runs::wake(db, &id)?;
    Ok(true)
}

/// Fails if the run has been deleted, since it must not be made again.
fn run_with_key(db: &Connection, key: &str) -> Result<Option<Run>> {
    if let Some(existing) = db.query_first("SELECT * FROM runs WHERE key = ?", [key], Run::read)? {
        return Ok(Some(existing));
    }
    let find_deleted = "SELECT run FROM idempotency_keys WHERE key = ? AND expires > ?";
    match db.query_scalar::<String>(find_deleted, (key, clock::now()))? {
        Some(id) => {
            Err(Error::new(ErrorKind::Cancelled, format!("this repeats run {id}, which is deleted")).with_run(id))
        }
        None => Ok(None),
    }
}
