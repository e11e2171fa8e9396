//! A run's journal: its steps and their results.

use super::sql::{Connection, Row, SqlValue, ToSqlValue, json_column, string_enum};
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
    /// A hash of a `map`'s item, a child flow's arguments or a wait's key, to compare newer scripts with.
    pub input: Option<String>,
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

    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            position: row.get("position")?,
            branch: row.get("branch")?,
            kind: row.get("kind")?,
            name: row.get("name")?,
            input: row.get("input")?,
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

    /// Returns its row, in the order of the table's columns.
    fn to_row<'a>(&'a self, run_id: &'a str) -> Result<Vec<SqlValue<'a>>> {
        Ok(vec![
            SqlValue::Text(run_id.into()),
            self.position.to_sql_value()?,
            self.branch.to_sql_value()?,
            self.kind.to_sql_value()?,
            self.name.to_sql_value()?,
            self.status.to_sql_value()?,
            self.tries.to_sql_value()?,
            self.undoable.to_sql_value()?,
            SqlValue::json(&self.value.masked)?,
            self.value.sealed.to_sql_value()?,
            self.error.as_ref().map_or(Ok(SqlValue::Null), SqlValue::json)?,
            self.started.to_sql_value()?,
            self.duration_ms.to_sql_value()?,
            self.once.to_sql_value()?,
            self.interruptions.to_sql_value()?,
            self.retry_at.to_sql_value()?,
            self.input.to_sql_value()?,
        ])
    }

    pub(super) fn write(&self, db: &Connection, run_id: &str) -> Result<()> {
        let update = "UPDATE steps SET kind = ?4, name = ?5, status = ?6, tries = ?7, undoable = ?8, value = ?9,
                          sealed = ?10, error = ?11, started = ?12, duration_ms = ?13, once = ?14, interruptions = ?15,
                          retry_at = ?16, input = ?17
                      WHERE run = ?1 AND position = ?2 AND branch = ?3";
        let row = self.to_row(run_id)?;
        if db.execute_values(update, &row)? == 0 {
            db.execute_values("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", &row)?;
        }
        Ok(())
    }
}

impl Store {
    pub fn steps(&self, run_id: &str) -> Result<Vec<JournalEntry>> {
        let query = "SELECT * FROM steps WHERE run = ? ORDER BY position, branch";
        let mut steps = self.read(|db| db.query_all(query, [run_id], JournalEntry::read))?;
        steps.sort_by_key(|step| (step.position, step.branch.parse::<i64>().unwrap_or(0)));
        Ok(steps)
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
    pub fn write_steps(&self, lease: &Lease, steps: &[&JournalEntry], synced: bool) -> Result<Option<Error>> {
        self.retry_during_outage(|| {
            if let Some(postgres) = self.postgres() {
                let rows = steps.iter().map(|step| step.to_row(&lease.run)).collect::<Result<_>>()?;
                if postgres.journal.try_write(rows, &lease.owner)? {
                    return Ok(None);
                }
            }
            self.transact(synced, |db| {
                let end_reason = lease.check(db)?;
                for step in steps.iter().filter(|step| end_reason.is_none() || step.status != StepStatus::Running) {
                    step.write(db, &lease.run)?;
                }
                Ok(end_reason)
            })
        })
    }
}
