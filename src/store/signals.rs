//! Signals, and the runs that wait for them.
//!
//! A signal is written into the journal of the oldest run that waits for its key, or is kept until one does. Sending
//! and waiting both lock the key, so of a signal and a deadline exactly one ends a wait.

use std::time::Duration;

use super::leases::check_step_may_write;
use super::sql::{Connection, Json, LockMode};
use super::{AuditRow, JournalEntry, Lease, StepStatus, Store, StoredValue, audit, runs};
use crate::clock::{self, Millis};
use crate::domain::{Call, Caller};
use crate::error::{Error, Result};
use crate::secrets::Mask;
use crate::value::{ByteSize, Value, json};

const SIGNAL_LIFETIME: Duration = Duration::from_secs(7 * 86_400);
const MAX_KEY_SIZE: ByteSize = ByteSize(1 << 10);

pub struct Signal<'a> {
    pub key: &'a str,
    pub value: &'a Value,
    pub caller: &'a Caller,
    pub mask: &'a Mask,
    /// The call whose script sends it. Another attempt of that call does not send it again.
    pub call: Option<&'a Call>,
    /// If it would not reach this run, it is not sent.
    pub only_for: Option<&'a str>,
}

/// What a `job.wait` waits for.
pub struct SignalWait<'a> {
    pub key: &'a str,
    pub deadline: Option<Millis>,
    pub timeout_error: Error,
}

pub fn check_signal_key(key: &str, mask: &Mask) -> Result<()> {
    if key.is_empty() || key.len() > MAX_KEY_SIZE.0 {
        return Err(Error::invalid(format!("a signal's key must not be empty, or longer than {MAX_KEY_SIZE}")));
    }
    if mask.text(key) != key {
        return Err(Error::invalid("a signal's key cannot contain a secret"));
    }
    Ok(())
}

impl Store {
    /// Returns the run that got it, if one was waiting.
    pub fn send_signal(&self, Signal { key, value, caller, mask, call, only_for }: Signal) -> Result<Option<String>> {
        check_signal_key(key, mask)?;
        let value = self.encrypt_value(value, mask)?;
        // The value is no part of this, since another attempt may compute a different one.
        let idempotency_key = call.and_then(|call| {
            let step_key = call.self_and_ancestors().last()?.key();
            Some(format!("{step_key}:{}", call.child_key("hubrun:signal", &key.into())?))
        });
        self.transact_and_wake(true, |db| {
            db.lock("signal", key, LockMode::Exclusive)?;
            if let Some(call) = call {
                check_step_may_write(db, &call.context)?;
            }
            if let (Some(call), Some(idempotency_key)) = (call, &idempotency_key) {
                let sender = call.context.run_id();
                let expires = sender.is_none().then(|| clock::from_now(SIGNAL_LIFETIME));
                let insert = "INSERT INTO idempotency_keys VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
                if db.execute(insert, (idempotency_key, sender, expires))? == 0 {
                    return Ok(None);
                }
            }
            let run = deliver_or_keep(db, key, &value)?;
            if only_for.is_some() && run.as_deref() != only_for {
                return Err(Error::failed(match run {
                    Some(older) => format!("run {older} has waited longer for that signal, and would get it"),
                    None => "the run no longer waits for that signal".into(),
                }));
            }
            let row = AuditRow::action(caller, "signal", json!({ "key": key, "run": run }));
            audit::insert(db, &AuditRow { parent: call.map(|call| call.id.clone()), ..row })?;
            Ok(run)
        })
    }

    /// Returns the key of the signal that a run waits for.
    pub fn awaited_signal(&self, run_id: &str) -> Result<Option<String>> {
        self.read(|db| db.query_scalar("SELECT key FROM waits WHERE run = ?", [run_id]))
    }

    /// Writes `step` to the journal and returns it: done with a signal's value, failed at its deadline, or waiting.
    pub fn wait_for_signal(&self, lease: &Lease, step: &JournalEntry, wait: &SignalWait) -> Result<JournalEntry> {
        self.write_for_run(|db| {
            db.lock("signal", wait.key, LockMode::Exclusive)?;
            let is_ending = lease.check(db)?.is_some();
            // A signal may have come since the replay read the journal.
            let find = "SELECT * FROM steps WHERE run = ? AND position = ? AND status != 'waiting'";
            if let Some(ended) = db.query_first(find, (&lease.run, step.position), JournalEntry::read)? {
                return Ok(ended);
            }
            let mut step = step.clone();
            if is_ending {
                return Ok(step);
            }
            let was_waiting = db.query_scalar::<bool>("SELECT true FROM waits WHERE run = ?", [&lease.run])?.is_some();
            let is_overdue = wait.deadline.is_some_and(|deadline| deadline <= clock::now());
            // A signal that came after the deadline is for a later wait.
            let signal = if was_waiting && is_overdue { None } else { take_signal(db, wait.key)? };
            match signal {
                Some(value) => (step.status, step.value) = (StepStatus::Done, value),
                None if is_overdue => {
                    (step.status, step.error) = (StepStatus::Failed, Some(wait.timeout_error.clone()))
                }
                None => {
                    let upsert = "INSERT INTO waits VALUES (?1, ?2, ?3, ?4)
                                  ON CONFLICT (run) DO UPDATE SET position = ?2, key = ?3, deadline = ?4";
                    db.execute(upsert, (&lease.run, step.position, wait.key, wait.deadline))?;
                }
            }
            if step.status != StepStatus::Waiting {
                (step.tries, step.duration_ms) = (1, Some(clock::now() - step.started));
                runs::stop_waiting_for_signal(db, &lease.run)?;
            }
            step.write(db, &lease.run)?;
            Ok(step)
        })
    }
}

/// A step's stable key begins with its run and its position.
pub(super) fn has_step_sent_signal(db: &Connection, run_id: &str, position: u32) -> Result<bool> {
    let find = "SELECT true FROM idempotency_keys WHERE run = ? AND expires IS NULL AND key LIKE ?";
    Ok(db.query_scalar::<bool>(find, [run_id, &format!("{run_id}:{position}:%")])?.is_some())
}

fn deliver_or_keep(db: &Connection, key: &str, value: &StoredValue) -> Result<Option<String>> {
    let now = clock::now();
    let oldest = "SELECT run, position FROM waits WHERE key = ? AND (deadline IS NULL OR deadline > ?)
                  ORDER BY rowid LIMIT 1 FOR UPDATE";
    let wait = db.query_first(oldest, (key, now), |row| Ok((row.get::<String>(0)?, row.get::<u32>(1)?)))?;
    let Some((run, position)) = wait else {
        let row = (clock::ordered_id(), key, Json(&value.masked), &value.sealed, clock::from_now(SIGNAL_LIFETIME));
        return db.execute("INSERT INTO signals VALUES (?, ?, ?, ?, ?)", row).map(|_| None);
    };
    let finish_step = "UPDATE steps SET status = 'done', value = ?, sealed = ?, tries = 1, duration_ms = ? - started
                       WHERE run = ? AND position = ?";
    db.execute(finish_step, (Json(&value.masked), &value.sealed, now, &run, position))?;
    runs::stop_waiting_for_signal(db, &run)?;
    runs::wake(db, &run)?;
    Ok(Some(run))
}

fn take_signal(db: &Connection, key: &str) -> Result<Option<StoredValue>> {
    let take =
        "DELETE FROM signals WHERE id = (SELECT id FROM signals WHERE key = ? AND expires > ? ORDER BY rowid LIMIT 1)
                RETURNING *";
    db.query_first(take, (key, clock::now()), |row| StoredValue::read(row, "value", "sealed"))
}
