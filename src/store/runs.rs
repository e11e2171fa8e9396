//! Runs of flows: a run's row, and the queries that find runs.

use std::sync::Arc;
use std::time::Duration;

use super::sql::{Connection, Row, json_column, json_field, string_enum};
use super::{Store, StoredValue, Wait};
use crate::clock::{self, Millis};
use crate::domain::{Caller, Trigger, TriggerKind};
use crate::error::{Error, Result};
use crate::telemetry::{Span, TRACEPARENT};
use crate::value::{Value, json};

string_enum! {
    RunStatus { Running = "running", Waiting = "waiting", Done = "done", Failed = "failed", Cancelled = "cancelled" }
}

#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub flow: String,
    pub caller: Caller,
    pub args: StoredValue,
    /// The hash of the list of its pinned scripts.
    pub scripts: String,
    /// The id of the audit row of the call that started it.
    pub call: String,
    pub parent: Option<String>,
    pub depth: usize,
    pub dry_run: bool,
    pub trigger: Arc<Trigger>,
    traceparent: Option<String>,
    pub status: RunStatus,
    pub value: StoredValue,
    /// Why it failed or was cancelled. It is set before the run's steps are undone.
    pub error: Option<Error>,
    pub wait: Option<Wait>,
    /// When it is next due.
    pub wake_at: Option<Millis>,
    /// The time that it has spent running, not waiting.
    pub active_time: Duration,
    pub created: Millis,
    pub ended: Option<Millis>,
    pub(super) lease_owner: Option<String>,
    pub(super) lease_expires: Option<Millis>,
}

impl Run {
    pub fn approval(&self) -> Option<&str> {
        self.wait.as_ref()?.approval.as_deref()
    }

    /// Returns the span of the call that started it.
    pub fn span(&self) -> Span {
        Span::remote(|name| self.traceparent.as_deref().filter(|_| name == TRACEPARENT))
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

    pub(super) fn already_ended_error(&self) -> Error {
        Error::failed(format!("run {} has already ended: it is {}", self.id, self.status.as_str()))
    }

    pub(super) fn read(row: &Row) -> Result<Self> {
        let created = row.get("created")?;
        let trigger: Option<Trigger> = json_column(row, "trigger")?;
        Ok(Self {
            id: row.get("id")?,
            flow: row.get("flow")?,
            caller: json_column(row, "caller")?,
            args: StoredValue::read(row, "args", "sealed")?,
            scripts: row.get("scripts")?,
            call: row.get("call")?,
            parent: row.get("parent")?,
            depth: row.get::<u32>("depth")? as usize,
            dry_run: row.get("dry_run")?,
            trigger: Arc::new(trigger.unwrap_or_else(|| Trigger::new(TriggerKind::Call, created))),
            traceparent: row.get("traceparent")?,
            status: row.get("status")?,
            value: StoredValue::read(row, "value", "value_sealed")?,
            error: json_column(row, "error")?,
            wait: Wait::read(row)?,
            wake_at: row.get("wake")?,
            active_time: Duration::from_millis(row.get::<i64>("worked_ms")?.unsigned_abs()),
            created,
            ended: row.get("ended")?,
            lease_owner: row.get("holder")?,
            lease_expires: row.get("lease")?,
        })
    }
}

pub(super) fn load(db: &Connection, id: &str) -> Result<Run> {
    db.query_first("SELECT * FROM runs WHERE id = ?", [id], Run::read)?.ok_or_else(|| unknown_run_error(id))
}

/// Like `load`, but no other transaction can change the run until this one ends.
pub(super) fn lock(db: &Connection, id: &str) -> Result<Run> {
    db.query_first("SELECT * FROM runs WHERE id = ? FOR UPDATE", [id], Run::read)?.ok_or_else(|| unknown_run_error(id))
}

fn unknown_run_error(id: &str) -> Error {
    Error::invalid(format!("there is no run {id:.40}")).hint("`hubrun runs` lists them")
}

/// Makes a run due now. If it is being driven, it is due again as soon as it waits.
pub(super) fn wake(db: &Connection, id: &str) -> Result<()> {
    db.execute("UPDATE runs SET wake = ? WHERE id = ? AND ended IS NULL", (clock::now(), id))?;
    Ok(())
}

pub(super) fn stop_waiting_for_signal(db: &Connection, id: &str) -> Result<()> {
    db.execute("DELETE FROM waits WHERE run = ?", [id]).map(drop)
}

impl Store {
    pub fn run(&self, id: &str) -> Result<Run> {
        self.read(|db| load(db, id))
    }

    /// Returns the matching runs, newest first.
    pub fn runs(&self, flow: Option<&str>, status: Option<&str>, caller: Option<&str>, limit: u32) -> Result<Vec<Run>> {
        let numbered = self.runs_before(i64::MAX, flow, status, caller, limit)?;
        Ok(numbered.into_iter().map(|(_, run)| run).collect())
    }

    /// Like `runs`, for reading page by page. Each run has a number, which is lower for an older one.
    pub fn runs_before(
        &self,
        number: i64,
        flow: Option<&str>,
        status: Option<&str>,
        caller: Option<&str>,
        limit: u32,
    ) -> Result<Vec<(i64, Run)>> {
        self.read(|db| {
            let caller_name = json_field(db, "caller", "name");
            let query = format!(
                "SELECT rowid AS number, * FROM runs WHERE (flow = ?1 OR ?1 IS NULL) AND (status = ?2 OR ?2 IS NULL)
                 AND ({caller_name} = ?3 OR ?3 IS NULL) AND rowid < ?4 ORDER BY rowid DESC LIMIT ?5"
            );
            db.query_all(&query, (flow, status, caller, number, limit), |row| Ok((row.get("number")?, Run::read(row)?)))
        })
    }

    /// Returns the ids of the run's descendants that have not ended, deepest first.
    pub fn open_descendants(&self, id: &str) -> Result<Vec<String>> {
        let query = "WITH RECURSIVE under (id, depth) AS (
                         SELECT id, 0 FROM runs WHERE id = ? UNION ALL
                         SELECT runs.id, under.depth + 1 FROM runs JOIN under ON parent = under.id WHERE ended IS NULL)
                     SELECT id FROM under WHERE depth > 0 ORDER BY depth DESC";
        self.read(|db| db.query_all(query, [id], |row| row.get(0)))
    }

    /// Returns the ids of the runs that became due when `run` ended: its parent, its children, or its flow's next run.
    pub fn runs_woken_by(&self, run: &Run) -> Result<Vec<String>> {
        if run.ended.is_none() {
            return Ok(Vec::new());
        }
        let query = "SELECT id FROM runs WHERE wake <= ? AND status = 'waiting'
                     AND (id = ? OR parent = ? OR (flow = ? AND admitted = 0))";
        self.read(|db| db.query_all(query, (clock::now(), &run.parent, &run.id, &run.flow), |row| row.get(0)))
    }

    /// Returns the earliest time at which a run is due.
    pub fn next_wake(&self) -> Result<Option<Millis>> {
        self.read(|db| db.query_scalar("SELECT wake FROM runs WHERE wake IS NOT NULL ORDER BY wake LIMIT 1", ()))
    }
}
