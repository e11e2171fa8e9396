//! A run's journal: its steps and their results.

use super::sql::{Connection, Json, Row, json_column, params, string_enum};
use super::{Lease, Run, Store, StoredValue};
use crate::access::Permissions;
use crate::clock::{self, Millis};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Value, json};

string_enum! {
    StepStatus {
        /// It has begun. If a replay finds it so, it was interrupted.
        Running = "running",
        /// It is held, asleep or due for a retry, so none of its work is in progress.
        Waiting = "waiting",
        Done = "done",
        Failed = "failed",
        /// It is a `once` step that was interrupted.
        Unknown = "unknown",
        Undone = "undone",
        UndoFailed = "undo failed",
    }
}

#[derive(Clone, Debug)]
pub struct JournalEntry {
    /// Which use of `job` this is.
    pub position: u32,
    /// The key or index within a `parallel` or `map`. It is empty for other steps.
    pub branch: String,
    pub kind: String,
    pub name: String,
    pub status: StepStatus,
    pub tries: u32,
    pub once: bool,
    /// How often its work was cut short, as by a crash. Once it is done, this counts the starts of its undo.
    pub interruptions: u32,
    /// When its backoff ends.
    pub retry_at: Option<Millis>,
    pub undoable: bool,
    pub value: StoredValue,
    pub error: Option<Error>,
    pub started: Millis,
    pub duration_ms: Option<i64>,
}

impl JournalEntry {
    /// Returns its name, with its key or index if it is a parallel branch.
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

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            position: row.get("position")?,
            branch: row.get("branch")?,
            kind: row.get("kind")?,
            name: row.get("name")?,
            status: row.get("status")?,
            tries: row.get("tries")?,
            once: row.get("once")?,
            interruptions: row.get("interruptions")?,
            retry_at: row.get("retry_at")?,
            undoable: row.get("undoable")?,
            value: StoredValue::read(row, "value", "sealed")?,
            error: json_column(row, "error")?,
            started: row.get("started")?,
            duration_ms: row.get("duration_ms")?,
        })
    }

    fn write(&self, db: &Connection, run_id: &str) -> Result<()> {
        let Self { position, branch, kind, name, status, tries, undoable, value, error, started, duration_ms, .. } =
            self;
        db.execute(
            "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                run_id,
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
                duration_ms,
                self.once,
                self.interruptions,
                self.retry_at
            ],
        )?;
        Ok(())
    }
}

impl Store {
    pub fn steps(&self, run_id: &str) -> Result<Vec<JournalEntry>> {
        let query = "SELECT * FROM steps WHERE run = ? ORDER BY position, CAST(branch AS INTEGER), branch";
        self.read(|db| db.query_all(query, [run_id], JournalEntry::read))
    }

    /// Returns a run with its steps, as users see it.
    pub fn run_report(&self, run: &Run) -> Result<Value> {
        let mut report = run.to_json();
        report["steps"] = self.steps(&run.id)?.iter().map(JournalEntry::to_json).collect();
        Ok(report)
    }

    /// Like `run_report`, but a run that `reader` may not see gets the same error as one that does not exist.
    pub fn run_report_for(&self, reader: &Permissions, id: &str) -> Result<Value> {
        match self.run(id) {
            Ok(run) if reader.may_see_run(&run.caller) => self.run_report(&run),
            Err(error) if error.kind() != ErrorKind::Invalid => Err(error),
            _ => Err(Error::denied(format!("there is no run {id:.40}"))),
        }
    }

    /// Returns the reason if the run has been asked to end. A `Running` step is then not written, and must not begin.
    pub fn write_step(&self, lease: &Lease, step: &JournalEntry, synced: bool) -> Result<Option<Error>> {
        self.transact(synced, |db| {
            let end_reason = lease.check(db)?;
            if end_reason.is_none() || step.status != StepStatus::Running {
                step.write(db, &lease.run)?;
            }
            Ok(end_reason)
        })
    }
}
