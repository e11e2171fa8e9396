//! Runs of flows, and the leases by which one process at a time holds each.

use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, Row, params};

use super::sql::{Json, Statements, json_column, string_enum};
use super::{AuditRow, Store, StoredValue, Wait, audit, wait};
use crate::clock::{self, Millis};
use crate::domain::Caller;
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Value, json};

string_enum! {
    RunStatus { Running = "running", Waiting = "waiting", Done = "done", Failed = "failed", Cancelled = "cancelled" }
}

pub struct NewRun<'a> {
    pub key: Option<&'a str>,
    pub flow: &'a str,
    pub caller: &'a Caller,
    pub args: StoredValue,
    pub scripts: &'a str,
    pub call: &'a str,
    pub parent: Option<&'a str>,
    pub depth: usize,
    pub dry_run: bool,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub flow: String,
    pub caller: Caller,
    pub args: StoredValue,
    /// The hash of the list of its pinned scripts.
    pub scripts: String,
    /// The audit row of its start.
    pub call: String,
    pub parent: Option<String>,
    pub depth: usize,
    pub dry_run: bool,
    pub status: RunStatus,
    pub value: StoredValue,
    /// Why it failed or was cancelled. It is set before the run's steps are undone.
    pub error: Option<Error>,
    pub wait: Option<Wait>,
    pub wake: Option<Millis>,
    /// The time that it has spent running, not waiting.
    pub worked: Duration,
    pub created: Millis,
    pub ended: Option<Millis>,
    holder: Option<(String, Millis)>,
}

impl Run {
    pub fn approval(&self) -> Option<&str> {
        self.wait.as_ref()?.approval.as_deref()
    }

    pub fn wait_message(&self) -> Option<&str> {
        Some(self.wait.as_ref()?.explanation.message())
    }

    pub fn to_json(&self) -> Value {
        json!({
            "id": self.id,
            "status": self.status,
            "value": self.value.masked,
            "error": self.error.as_ref().map(Error::to_string),
            "approval": self.approval(),
            "flow": self.flow,
            "caller": self.caller.name(),
            "args": self.args.masked,
            "waits_for": self.wait_message(),
            "parent": self.parent,
            "dry_run": self.dry_run,
            "started": clock::format(self.created),
            "ended": self.ended.map(clock::format),
        })
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            flow: row.get("flow")?,
            caller: json_column(row, "caller")?,
            args: StoredValue::read(row, "args", "sealed")?,
            scripts: row.get("scripts")?,
            call: row.get("call")?,
            parent: row.get("parent")?,
            depth: row.get::<_, u32>("depth")? as usize,
            dry_run: row.get("dry_run")?,
            status: row.get("status")?,
            value: StoredValue::read(row, "value", "value_sealed")?,
            error: json_column(row, "error")?,
            wait: Wait::read(row)?,
            wake: row.get("wake")?,
            worked: Duration::from_millis(row.get::<_, i64>("worked_ms")?.unsigned_abs()),
            created: row.get("created")?,
            ended: row.get("ended")?,
            holder: row.get::<_, Option<String>>("holder")?.zip(row.get("lease")?),
        })
    }
}

/// The right to write one run's journal.
pub struct Lease {
    pub run: String,
    /// The process, and which of its claims this is.
    holder: String,
    since: Millis,
    expires: Mutex<Millis>,
    /// How much of the time since then was a `job.sleep`, which is not work.
    pub slept: Mutex<Duration>,
}

impl Lease {
    /// How long a holder that is alive but silent, such as a stopped process, keeps a run.
    pub const TERM: Duration = Duration::from_secs(30);

    fn worked(&self) -> Millis {
        (clock::now() - self.since - self.slept.lock().as_millis() as Millis).max(0)
    }

    pub(super) fn check(&self, db: &Connection) -> Result<Option<Error>> {
        let query = "SELECT error FROM runs WHERE id = ? AND holder = ?";
        let lost = || Error::new(ErrorKind::Cancelled, format!("another process has taken over run {}", self.run));
        db.query_first(query, [&self.run, &self.holder], |row| json_column(row, "error"))?.ok_or_else(lost)
    }
}

pub(super) fn load(db: &Connection, id: &str) -> Result<Run> {
    let unknown = || Error::invalid(format!("there is no run {id:.40}")).hint("`hubrun runs` lists them");
    db.query_first("SELECT * FROM runs WHERE id = ?", [id], Run::read)?.ok_or_else(unknown)
}

/// Makes a run due now. If it is being driven, it is due again as soon as it waits.
pub(super) fn wake(db: &Connection, id: &str) -> Result<()> {
    db.execute_cached("UPDATE runs SET wake = ? WHERE id = ? AND ended IS NULL", (clock::now(), id)).map(drop)
}

fn end(db: &Connection, run: &Run, ending: Result<&StoredValue, &Error>) -> Result<()> {
    let status = match ending {
        Ok(_) => RunStatus::Done,
        Err(error) if error.kind() == ErrorKind::Cancelled => RunStatus::Cancelled,
        Err(_) => RunStatus::Failed,
    };
    let value = ending.ok();
    db.execute_cached(
        &format!("UPDATE runs SET status = ?, value = ?, value_sealed = ?, error = ?, ended = ?, holder = NULL, {} WHERE id = ?", wait::CLEAR),
        params![status, value.map(|kept| Json(&kept.masked)), value.and_then(|kept| kept.sealed.as_ref()), ending.err().map(Json), clock::now(), run.id],
    )?;
    db.execute_cached("UPDATE approvals SET status = 'closed' WHERE run = ? AND status = 'pending'", [&run.id])?;
    run.parent.iter().try_for_each(|parent| wake(db, parent))?;
    wake_next_in_line(db, &run.flow)
}

/// A parent that waits for a child waits for whatever the child now does.
fn pass_wait_up(db: &Connection, child: &Run) -> Result<()> {
    let (Some(wait), Some(parent)) = (&child.wait, &child.parent) else { return Ok(()) };
    let query = "SELECT true FROM runs WHERE id = ? AND status = 'waiting' AND wait_child = ?";
    if db.query_scalar::<bool>(query, [parent, &child.id])?.is_none() {
        return Ok(());
    }
    wait.for_parent_of(&child.id).write(db, parent)?;
    pass_wait_up(db, &load(db, parent)?)
}

fn wake_next_in_line(db: &Connection, flow: &str) -> Result<()> {
    let next = "SELECT id FROM runs WHERE flow = ? AND ended IS NULL AND admitted = 0 ORDER BY rowid LIMIT 1";
    db.query_scalar::<String>(next, [flow])?.map_or(Ok(()), |id| wake(db, &id))
}

impl Store {
    /// Stores scripts by the hash of their content.
    pub fn pin(&self, contents: impl IntoIterator<Item = (String, String)>) -> Result<()> {
        self.write(|db| {
            contents.into_iter().try_for_each(|content| {
                db.execute_cached("INSERT OR IGNORE INTO pinned VALUES (?, ?)", content).map(drop)
            })
        })
    }

    pub fn pinned(&self, hash: &str) -> Result<String> {
        let missing = || Error::failed("the scripts that this run started with are missing from the database");
        self.read(|db| db.query_scalar("SELECT content FROM pinned WHERE hash = ?", [hash]))?.ok_or_else(missing)
    }

    /// Makes a run and holds it, or finds the run that has its key.
    pub fn create_run(&self, new: &NewRun) -> Result<(Run, Option<Lease>)> {
        self.write(|db| {
            // A key may be a hash of the arguments. Format 1 stored it as it is.
            let secret = new.key.filter(|_| new.args.sealed.is_some());
            let keyed = secret.map(|key| self.own_key(db)?.mac(key)).transpose()?;
            let key = keyed.as_deref().or(new.key);
            if let Some(found) = db.query_first("SELECT * FROM runs WHERE key IN (?, ?)", [key, new.key], Run::read)? {
                return Ok((found, None));
            }
            let id = clock::random_hex(6);
            db.execute_cached(
                "INSERT INTO runs (id, key, flow, caller, args, sealed, scripts, call, parent, depth, dry_run, status, created)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'running', ?)",
                params![
                    id, key, new.flow, Json(new.caller), Json(&new.args.masked), new.args.sealed, new.scripts, new.call, new.parent,
                    new.depth as u32, new.dry_run, clock::now()
                ],
            )?;
            self.claim_in(db, &id)
        })
    }

    pub fn run(&self, id: &str) -> Result<Run> {
        self.read(|db| load(db, id))
    }

    /// Newest first.
    pub fn runs(&self, flow: Option<&str>, status: Option<&str>, caller: Option<&str>, limit: u32) -> Result<Vec<Run>> {
        let query = "SELECT * FROM runs WHERE (?1 IS NULL OR flow = ?1) AND (?2 IS NULL OR status = ?2)
                     AND (?3 IS NULL OR caller ->> 'name' = ?3) ORDER BY rowid DESC LIMIT ?4";
        self.read(|db| db.query_all(query, (flow, status, caller, limit), Run::read))
    }

    /// The runs under `id` that have not ended, deepest first.
    pub fn open_children(&self, id: &str) -> Result<Vec<String>> {
        let query = "WITH RECURSIVE under (id, depth) AS (
                         SELECT ?, 0 UNION ALL SELECT runs.id, under.depth + 1 FROM runs JOIN under ON parent = under.id WHERE ended IS NULL)
                     SELECT id FROM under WHERE depth > 0 ORDER BY depth DESC";
        self.read(|db| db.query_all(query, [id], |row| row.get(0)))
    }

    pub fn has_open_run(&self, flow: &str) -> Result<bool> {
        let query = "SELECT true FROM runs WHERE flow = ? AND ended IS NULL AND NOT dry_run LIMIT 1";
        self.read(|db| Ok(db.query_scalar(query, [flow])?.unwrap_or(false)))
    }

    /// The runs that `run`'s end has made due.
    pub fn waiting_on(&self, run: &Run) -> Result<Vec<String>> {
        let query = "SELECT id FROM runs WHERE ?1 AND wake <= ?2 AND status = 'waiting' AND (id = ?3 OR parent = ?5 OR (flow = ?4 AND NOT admitted))";
        self.read(|db| {
            db.query_all(query, (run.ended.is_some(), clock::now(), &run.parent, &run.flow, &run.id), |row| row.get(0))
        })
    }

    /// Whether a living process is driving the run.
    pub fn is_leased(&self, run: &Run) -> bool {
        let alive = |holder: &str| self.is_alive(holder.split('/').next().unwrap_or(holder));
        run.holder.as_ref().is_some_and(|(holder, until)| *until > clock::now() && alive(holder))
    }

    /// Runs that nobody holds and that have something to do.
    pub fn due_runs(&self, limit: u32) -> Result<Vec<Run>> {
        let query = "SELECT * FROM runs WHERE status = 'running'
                     UNION ALL SELECT * FROM (SELECT * FROM runs WHERE wake <= ? AND +status = 'waiting' ORDER BY wake LIMIT ?)";
        let runs = self.read(|db| db.query_all(query, (clock::now(), limit), Run::read))?;
        Ok(runs.into_iter().filter(|run| !self.is_leased(run)).collect())
    }

    /// When the next wait is over.
    pub fn next_wake(&self) -> Result<Option<Millis>> {
        self.read(|db| db.query_scalar("SELECT wake FROM runs WHERE wake IS NOT NULL ORDER BY wake LIMIT 1", []))
    }

    /// Gives no lease if the run has ended or is held.
    pub fn claim(&self, id: &str) -> Result<(Run, Option<Lease>)> {
        self.write(|db| self.claim_in(db, id))
    }

    fn claim_in(&self, db: &Connection, id: &str) -> Result<(Run, Option<Lease>)> {
        let run = load(db, id)?;
        if run.ended.is_some() || self.is_leased(&run) {
            return Ok((run, None));
        }
        let expires = clock::from_now(Lease::TERM);
        let lease = Lease {
            expires: Mutex::new(expires),
            slept: Mutex::default(),
            run: run.id.clone(),
            holder: format!("{}/{}", self.own_name()?, clock::random_hex(4)),
            since: clock::now(),
        };
        db.execute_cached(
            &format!("UPDATE runs SET status = 'running', holder = ?, lease = ?, {} WHERE id = ?", wait::CLEAR),
            (&lease.holder, expires, id),
        )?;
        Ok((run, Some(lease)))
    }

    /// Whether the run may begin, with at most `most` of its flow begun and not ended. First come, first served.
    pub fn admit(&self, lease: &Lease, flow: &str, most: Option<u32>) -> Result<bool> {
        self.write(|db| {
            lease.check(db)?;
            let admit = "UPDATE runs AS own SET admitted = 1 WHERE id = ?1 AND (admitted OR ?3 IS NULL OR ?3 > (
                             SELECT count(*) FROM runs WHERE flow = ?2 AND ended IS NULL AND NOT dry_run AND (admitted OR rowid < own.rowid)))";
            let admitted = db.execute_cached(admit, (&lease.run, flow, most))? > 0;
            // Two runs that ended together both woke this one, so there may be room for another.
            if admitted && most.is_some_and(|most| most > 1) {
                wake_next_in_line(db, flow)?;
            }
            Ok(admitted)
        })
    }

    /// Renews the lease once a third of its term has passed, and fails if it is lost.
    /// Returns the reason if the run has been told to end.
    pub fn heartbeat(&self, lease: &Lease) -> Result<Option<Error>> {
        let mut expires = lease.expires.lock();
        if clock::time_until(*expires) < Lease::TERM * 2 / 3 {
            let renewed = clock::from_now(Lease::TERM);
            let statement = "UPDATE runs SET lease = ? WHERE id = ? AND holder = ?";
            self.write(|db| db.execute_cached(statement, (renewed, &lease.run, &lease.holder)))?;
            *expires = renewed;
        }
        self.read(|db| lease.check(db))
    }

    /// Gives up the lease of a run that is not over. With a `wait` it is waiting, and without one it was interrupted.
    /// It is due again at `wake`, or when one of its approvals expires.
    pub fn release(&self, lease: &Lease, wait: Option<&Wait>, wake: Option<Millis>) -> Result<Run> {
        self.write(|db| {
            lease.check(db)?;
            let status = if wait.is_some() { RunStatus::Waiting } else { RunStatus::Running };
            db.execute_cached(
                "UPDATE runs SET status = ?2, holder = NULL, worked_ms = worked_ms + ?3, wake = (
                     SELECT min(time) FROM (
                         SELECT wake AS time
                         UNION ALL SELECT ?4
                         UNION ALL SELECT expires FROM approvals WHERE run = ?1 AND status = 'pending' AND expires > ?5))
                 WHERE id = ?1",
                params![lease.run, status, lease.worked(), wake, lease.since],
            )?;
            if let Some(wait) = wait {
                wait.write(db, &lease.run)?;
            }
            let run = load(db, &lease.run)?;
            pass_wait_up(db, &run)?;
            Ok(run)
        })
    }

    /// Notes why the run must end before its steps are undone. An earlier reason stands, and is given back.
    pub fn mark_failing(&self, lease: &Lease, reason: &Error) -> Result<Error> {
        self.write(|db| {
            let reason = lease.check(db)?.unwrap_or_else(|| reason.clone());
            if reason.kind() != ErrorKind::Unknown {
                self.cancel_children(db, &lease.run, &Error::new(ErrorKind::Cancelled, "its parent run failed"))?;
            }
            db.execute_cached("UPDATE runs SET error = ? WHERE id = ?", (Json(&reason), &lease.run)).map(|_| reason)
        })
    }

    pub fn finish(&self, lease: &Lease, ending: Result<&StoredValue, &Error>) -> Result<Run> {
        self.write(|db| {
            lease.check(db)?;
            end(db, &load(db, &lease.run)?, ending)?;
            load(db, &lease.run)
        })
    }

    /// Ends a run and its children. One that is held, or has steps to undo, is told to end itself.
    pub fn cancel_run(&self, by: &Caller, id: &str) -> Result<Run> {
        self.write_synced(|db| {
            let run = load(db, id)?;
            if run.ended.is_some() {
                return Err(Error::failed(format!("run {id} has already ended: it is {}", run.status.as_str())));
            }
            self.cancel_in(db, &run, &Error::new(ErrorKind::Cancelled, format!("cancelled by {}", by.name())))?;
            audit::insert(db, &AuditRow::action(by, "run-cancel", json!({ "run": id, "flow": run.flow })))?;
            load(db, id)
        })
    }

    fn cancel_children(&self, db: &Connection, id: &str, reason: &Error) -> Result<()> {
        let children = db.query_all("SELECT * FROM runs WHERE parent = ? AND ended IS NULL", [id], Run::read)?;
        children.iter().try_for_each(|child| self.cancel_in(db, child, reason))
    }

    fn cancel_in(&self, db: &Connection, run: &Run, reason: &Error) -> Result<()> {
        self.cancel_children(db, &run.id, reason)?;
        let reason = run.error.as_ref().unwrap_or(reason);
        let to_undo = "SELECT true FROM steps WHERE run = ? AND undoable AND status = 'done' LIMIT 1";
        if !self.is_leased(run) && db.query_scalar::<bool>(to_undo, [&run.id])?.is_none() {
            return end(db, run, Err(reason));
        }
        db.execute_cached("UPDATE runs SET error = ? WHERE id = ?", (Json(reason), &run.id))?;
        db.execute_cached("UPDATE approvals SET status = 'closed' WHERE run = ? AND status = 'pending'", [&run.id])?;
        wake(db, &run.id)
    }
}
