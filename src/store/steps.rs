//! A run's journal.

use rusqlite::{Connection, Row, params};

use super::sql::{Json, Statements, json_column, string_enum};
use super::{AuditRow, Lease, Run, RunStatus, Store, StoredValue, audit, runs};
use crate::access::Permissions;
use crate::clock::{self, Millis};
use crate::domain::Caller;
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Value, json};

string_enum! {
    StepStatus {
        /// Begun. Found at the start of a replay, it was cut short.
        Running = "running",
        /// Held, asleep, or to be tried again: nothing of it is under way.
        Waiting = "waiting",
        Done = "done",
        Failed = "failed",
        /// A `once` step that was cut short.
        Unknown = "unknown",
        Undone = "undone",
        UndoFailed = "undo failed",
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub position: u32,
    pub branch: String,
    pub kind: String,
    pub name: String,
    pub status: StepStatus,
    pub tries: u32,
    pub undoable: bool,
    pub value: StoredValue,
    pub error: Option<Error>,
    pub started: Millis,
    pub duration_ms: Option<i64>,
}

impl Step {
    /// Its name, and its key or index if it is one of several side by side.
    pub fn label(&self) -> String {
        if self.branch.is_empty() { self.name.clone() } else { format!("{}/{}", self.name, self.branch) }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "name": self.label(),
            "kind": self.kind,
            "status": self.status,
            "tries": self.tries,
            "started": clock::format(self.started),
            "duration_ms": self.duration_ms,
            "value": self.value.masked,
            "error": self.error.as_ref().map(Error::to_string),
        })
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            position: row.get("position")?,
            branch: row.get("branch")?,
            kind: row.get("kind")?,
            name: row.get("name")?,
            status: row.get("status")?,
            tries: row.get("tries")?,
            undoable: row.get("undoable")?,
            value: StoredValue::read(row, "value", "sealed")?,
            error: json_column(row, "error")?,
            started: row.get("started")?,
            duration_ms: row.get("duration_ms")?,
        })
    }
}

/// What to do about a `once` step whose outcome is unknown.
#[derive(Clone, Copy, PartialEq)]
pub enum Retry {
    Again,
    Skip,
}

impl Store {
    pub fn steps(&self, run: &str) -> Result<Vec<Step>> {
        let query = "SELECT * FROM steps WHERE run = ? ORDER BY position, CAST(branch AS INTEGER), branch";
        self.read(|db| db.query_all(query, [run], Step::read))
    }

    /// A run with its steps, as it is shown.
    pub fn run_report(&self, run: &Run) -> Result<Value> {
        let mut report = run.to_json();
        report["steps"] = self.steps(&run.id)?.iter().map(Step::to_json).collect();
        Ok(report)
    }

    /// The same for a reader, who is told that a run does not exist if they may not see it.
    pub fn run_report_for(&self, reader: &Permissions, id: &str) -> Result<Value> {
        match self.run(id) {
            Ok(run) if reader.may_see_run(&run.caller) => self.run_report(&run),
            Err(error) if error.kind() != ErrorKind::Invalid => Err(error),
            _ => Err(Error::denied(format!("there is no run {id:.40}"))),
        }
    }

    /// Gives the reason if the run has been told to end. A step is then not begun.
    pub fn write_step(&self, lease: &Lease, step: &Step, synced: bool) -> Result<Option<Error>> {
        let Step { position, branch, kind, name, status, tries, undoable, value, error, started, duration_ms } = step;
        self.transact(synced, |db| {
            let ending = lease.check(db)?;
            if ending.is_none() || *status != StepStatus::Running {
                db.execute_cached(
                    "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    params![
                        lease.run,
                        position,
                        branch,
                        kind,
                        name,
                        status,
                        tries,
                        undoable,
                        Json(&value.masked),
                        value.sealed,
                        error.as_ref().map(Json),
                        started,
                        duration_ms
                    ],
                )?;
            }
            Ok(ending)
        })
    }

    /// Makes a failed run ready to try its last step again. Any other unended run needs nothing.
    pub fn reopen(&self, by: &Caller, id: &str, unknown: Option<Retry>) -> Result<()> {
        self.write_synced(|db| {
            reopen(db, id, unknown)?;
            let choice = unknown.map(|choice| if choice == Retry::Skip { "skip" } else { "retry" });
            audit::insert(db, &AuditRow::action(by, "run-resume", json!({ "run": id, "unknown": choice })))
        })
    }
}

fn reopen(db: &Connection, id: &str, unknown: Option<Retry>) -> Result<()> {
    let run = runs::load(db, id)?;
    let named = |statuses: &str| {
        db.query_scalar::<String>(&format!("SELECT name FROM steps WHERE run = ? AND status IN ({statuses})"), [id])
    };
    match run.status {
        RunStatus::Done | RunStatus::Cancelled => {
            return Err(Error::failed(format!("run {id} has already ended: it is {}", run.status.as_str())));
        }
        RunStatus::Running | RunStatus::Waiting => return Ok(()),
        RunStatus::Failed => {}
    }
    if let Some(step) = named("'undone', 'undo failed'")? {
        return Err(Error::failed(format!("run {id} cannot go on, since \"{step}\" was undone when it failed"))
            .hint(format!("start a new run with `hubrun flow {}`", run.flow)));
    }
    if named("'unknown'")?.is_some() {
        let Some(choice) = unknown else {
            return Err(run.error.unwrap_or_else(|| Error::failed("a step's outcome is unknown")));
        };
        let status = if choice == Retry::Skip { StepStatus::Done } else { StepStatus::Waiting };
        db.execute_cached(
            "UPDATE steps SET status = ?, error = NULL, undoable = false WHERE run = ? AND status = 'unknown'",
            (status, id),
        )?;
    }
    let last_failed = "run = ?1 AND status = 'failed' AND position = (SELECT max(position) FROM steps WHERE run = ?1)";
    let children = format!(
        "SELECT id FROM runs WHERE parent = ?1 AND status = 'failed'
         AND (error ->> 'kind' = 'unknown' OR id IN (SELECT error ->> 'run' FROM steps WHERE {last_failed}))"
    );
    db.query_all(&children, [id], |row| row.get::<_, String>(0))?
        .iter()
        .try_for_each(|child| reopen(db, child, unknown))?;
    db.execute_cached(&format!("UPDATE steps SET status = 'waiting', error = NULL WHERE {last_failed}"), [id])?;
    let open =
        "UPDATE runs SET status = 'running', error = NULL, ended = NULL, admitted = 0, worked_ms = 0 WHERE id = ?";
    db.execute_cached(open, [id]).map(drop)
}
