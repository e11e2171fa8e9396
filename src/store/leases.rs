//! Leases: one process at a time owns the right to drive a run.

use std::time::Duration;

use parking_lot::Mutex;

use super::sql::{Connection, json_column};
use super::wake_ups::Topic;
use super::{Run, Store, runs, wait};
use crate::clock::{self, Millis};
use crate::domain::RequestContext;
use crate::error::{Error, ErrorKind, Result};

const WOKEN_RUNS: &str = "FROM runs WHERE wake <= ? AND status = 'waiting' ORDER BY wake LIMIT ?";
const FIND_OWNED_RUN: &str = "SELECT error FROM runs WHERE id = ? AND holder = ?";
const LOCK_OWNED_RUN: &str = "SELECT error FROM runs WHERE id = ? AND holder = ? FOR UPDATE";

/// The exclusive, expiring right to write one run's journal.
pub struct Lease {
    pub run: String,
    /// `<process>/<claim>`. The random second part tells one process's claims apart.
    pub owner: String,
    pub(super) claimed_at: Millis,
    duration: Duration,
    expires: Mutex<Millis>,
    /// The time since the claim that was spent in `job.sleep`, which does not count as work.
    pub slept: Mutex<Duration>,
}

impl Lease {
    pub fn time_left(&self) -> Duration {
        clock::time_until(*self.expires.lock())
    }

    pub(super) fn active_ms(&self) -> Millis {
        let elapsed = clock::now() - self.claimed_at;
        let slept = self.slept.lock().as_millis() as Millis;
        (elapsed - slept).max(0)
    }

    /// Fails if the lease is lost. Otherwise no process can take it until the transaction ends.
    /// Returns the reason if the run has been asked to end.
    pub(super) fn check(&self, db: &Connection) -> Result<Option<Error>> {
        check_owner(db, LOCK_OWNED_RUN, &self.run, &self.owner)
    }
}

fn check_owner(db: &Connection, query: &str, run_id: &str, owner: &str) -> Result<Option<Error>> {
    let lost = || Error::new(ErrorKind::Cancelled, format!("another process has taken over run {run_id}"));
    db.query_first(query, [run_id, owner], |row| json_column(row, "error"))?.ok_or_else(lost)
}

/// Fails if the request is a step of a run that another process has taken over.
pub(super) fn check_step_may_write(db: &Connection, context: &RequestContext) -> Result<()> {
    if let Some(run) = &context.run {
        check_owner(db, LOCK_OWNED_RUN, run.id(), run.lease_owner())?;
    }
    Ok(())
}

impl Store {
    /// Sets how long this process keeps a run while it is alive but silent, as when it is stopped.
    pub fn set_lease_duration(&self, duration: Duration) {
        *self.lease_duration.lock() = duration;
    }

    pub(super) fn lease_duration(&self) -> Duration {
        *self.lease_duration.lock()
    }

    /// Returns whether a live process is driving the run.
    pub fn is_leased(&self, run: &Run) -> bool {
        self.is_held(run.lease_owner.as_deref(), run.lease_expires)
    }

    pub(super) fn is_held(&self, owner: Option<&str>, expires: Option<Millis>) -> bool {
        let (Some(owner), Some(expires)) = (owner, expires) else { return false };
        let process = owner.split('/').next().unwrap_or(owner);
        expires > clock::now() && self.is_alive(process)
    }

    /// Returns the id of a run that has work to do and that no process is driving.
    pub fn due_run(&self) -> Result<Option<String>> {
        self.read(|db| match self.interrupted_runs(db)?.into_iter().next() {
            Some(id) => Ok(Some(id)),
            None => db.query_scalar(&format!("SELECT id {WOKEN_RUNS}"), (clock::now(), 1_u32)),
        })
    }

    fn interrupted_runs(&self, db: &Connection) -> Result<Vec<String>> {
        let query = "SELECT id, holder, lease FROM runs WHERE status = 'running'";
        let ids = db.query_all(query, (), |row| {
            let is_held = self.is_held(row.get::<Option<String>>(1)?.as_deref(), row.get(2)?);
            if is_held { Ok(None) } else { row.get(0) }
        })?;
        Ok(ids.into_iter().flatten().collect())
    }

    /// Claims up to `limit` of the due runs in one transaction. It writes nothing if none is due.
    pub fn claim_due_runs(&self, limit: usize) -> Result<Vec<(Run, Lease)>> {
        if self.due_run()?.is_none() {
            return Ok(Vec::new());
        }
        self.write(|db| {
            // Servers that do this at the same time skip each other's runs.
            let lock_interrupted = "SELECT * FROM runs WHERE id = ? AND status = 'running' FOR UPDATE SKIP LOCKED";
            let lock_woken = format!("SELECT * {WOKEN_RUNS} FOR UPDATE SKIP LOCKED");
            let mut due = Vec::new();
            for id in self.interrupted_runs(db)?.iter().take(limit) {
                due.extend(db.query_first(lock_interrupted, [id], Run::read)?);
            }
            due.extend(db.query_all(&lock_woken, (clock::now(), (limit - due.len()) as i64), Run::read)?);

            let mut claimed = Vec::new();
            for run in due {
                if let (run, Some(lease)) = self.claim_locked(db, run)? {
                    claimed.push((run, lease));
                }
            }
            Ok(claimed)
        })
    }

    /// Like `write`, for the owner of a lease, who would lose work by giving up during an outage.
    pub(super) fn write_for_run<T>(&self, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        self.retry_during_outage(|| self.write(&work))
    }

    /// Like `transact`, for work that may make a run due. The queue is told once that has been committed.
    pub(super) fn transact_and_wake<T>(&self, synced: bool, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        let result = self.transact(synced, work)?;
        self.wake(Topic::Runs);
        Ok(result)
    }

    /// Waits for word that a run may be due, or returns at once if it has come since the last wait.
    pub async fn run_woken(&self) {
        self.wake_ups.wait(Topic::Runs).await;
    }

    /// Returns the run as it was before the claim. There is no lease if the run has ended or is already leased.
    pub fn claim_run(&self, id: &str) -> Result<(Run, Option<Lease>)> {
        self.write(|db| self.claim_locked(db, runs::lock(db, id)?))
    }

    pub(super) fn claim_locked(&self, db: &Connection, run: Run) -> Result<(Run, Option<Lease>)> {
        if run.ended.is_some() || self.is_leased(&run) {
            return Ok((run, None));
        }
        let duration = self.lease_duration();
        let expires = clock::from_now(duration);
        let lease = Lease {
            duration,
            expires: Mutex::new(expires),
            slept: Mutex::default(),
            run: run.id.clone(),
            owner: format!("{}/{}", self.process_name()?, clock::random_hex(4)),
            claimed_at: clock::now(),
        };
        let claim =
            format!("UPDATE runs SET status = 'running', holder = ?, lease = ?, {} WHERE id = ?", wait::CLEAR_COLUMNS);
        db.execute(&claim, (&lease.owner, expires, &run.id))?;
        Ok((run, Some(lease)))
    }

    /// Like `poll_lease`, but it waits for an outage to end.
    pub fn heartbeat(&self, lease: &Lease) -> Result<Option<Error>> {
        self.retry_during_outage(|| self.poll_lease(lease))
    }

    /// How often the owner of a lease should poll it. Each run polls for itself, so PostgreSQL is asked less often.
    pub fn lease_poll_interval(&self) -> Duration {
        let interval = if self.is_shared() { Duration::from_secs(1) } else { Duration::from_millis(200) };
        interval.min(self.lease_duration() / 4)
    }

    /// Renews the lease once a third of its term has passed, and fails if it is lost.
    /// Returns the reason if the run has been asked to end.
    pub fn poll_lease(&self, lease: &Lease) -> Result<Option<Error>> {
        if lease.time_left() < lease.duration * 2 / 3 {
            let new_expiry = clock::from_now(lease.duration);
            let renew = "UPDATE runs SET lease = ? WHERE id = ? AND holder = ?";
            self.write(|db| db.execute(renew, (new_expiry, &lease.run, &lease.owner)))?;
            *lease.expires.lock() = new_expiry;
        }
        self.read(|db| check_owner(db, FIND_OWNED_RUN, &lease.run, &lease.owner))
    }
}
