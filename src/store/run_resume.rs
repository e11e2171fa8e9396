//! Reopening a failed run, so that it can be resumed.

use super::sql::{Connection, json_field};
use super::{AuditRow, Run, RunStatus, StepStatus, Store, Upgrade, audit, run_upgrade, runs};
use crate::clock::Millis;
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::value::json;

/// An SQL condition for the failed steps at the last position of run `?1`.
const LAST_FAILED_STEPS: &str =
    "run = ?1 AND status = 'failed' AND position = (SELECT max(position) FROM steps WHERE run = ?1)";

/// What to do about a `once` step whose outcome is unknown.
#[derive(Clone, Copy, PartialEq)]
pub enum UnknownStepAction {
    Again,
    Skip,
}

#[derive(Clone, Copy, Default)]
pub struct Reopening {
    pub on_unknown: Option<UnknownStepAction>,
    /// When the failure ended that someone looked at. If the run has gone on since, their choice no longer applies.
    pub seen_end: Option<Millis>,
}

impl Store {
    /// Makes a failed run ready to try its last step again, or ends the backoff of one that has not ended.
    pub fn reopen_run(
        &self,
        by: &Caller,
        id: &str,
        Reopening { on_unknown, seen_end }: Reopening,
        upgrade: Option<&Upgrade>,
    ) -> Result<()> {
        self.transact_and_wake(true, |db| {
            if seen_end.is_some() && runs::lock(db, id)?.ended != seen_end {
                return Err(Error::failed("the run has gone on in the meantime, so nothing was done"));
            }
            upgrade.map_or(Ok(()), |upgrade| self.check_unchanged(db, upgrade))?;
            reopen_run(db, id, on_unknown)?;
            upgrade.map_or(Ok(()), |upgrade| run_upgrade::apply(db, upgrade))?;
            self.prepare_open_run(db, id, on_unknown)?;
            let choice = on_unknown.map(|choice| match choice {
                UnknownStepAction::Again => "retry",
                UnknownStepAction::Skip => "skip",
            });
            let mut details = json!({ "run": id, "unknown": choice });
            if upgrade.is_some() {
                details["latest"] = true.into();
            }
            audit::insert(db, &AuditRow::action(by, "run-resume", details))
        })
    }

    /// Whether resuming the run needs a choice about a `once` step, of its own or of a descendant.
    pub fn has_unknown_step(&self, id: &str) -> Result<bool> {
        let query = "WITH RECURSIVE family (id) AS (
                         SELECT id FROM runs WHERE id = ? UNION ALL
                         SELECT runs.id FROM runs JOIN family ON parent = family.id WHERE status = 'failed')
                     SELECT true FROM steps WHERE run IN (SELECT id FROM family) AND status = 'unknown' LIMIT 1";
        Ok(self.read(|db| db.query_scalar::<bool>(query, [id]))?.is_some())
    }

    /// Returns the children that go on when the run is resumed. Fails if it cannot be resumed at all.
    pub fn children_to_resume(&self, run: &Run) -> Result<Vec<String>> {
        self.read(|db| {
            check_resumable(db, run)?;
            let open = "SELECT id FROM runs WHERE parent = ? AND ended IS NULL";
            let mut children = db.query_all(open, [&run.id], |row| row.get(0))?;
            if run.status == RunStatus::Failed {
                children.extend(children_to_reopen(db, &run.id)?);
            }
            Ok(children)
        })
    }

    /// After a crash, a `once` step is still `running`, because no replay has found it interrupted yet.
    fn prepare_open_run(&self, db: &Connection, id: &str, on_unknown: Option<UnknownStepAction>) -> Result<()> {
        if self.is_leased(&runs::lock(db, id)?) {
            return Ok(());
        }
        if let Some(choice) = on_unknown {
            db.execute("UPDATE steps SET status = 'unknown' WHERE run = ? AND status = 'running' AND once = 1", [id])?;
            resolve_unknown_steps(db, id, choice)?;
        }
        if db.execute("UPDATE steps SET retry_at = NULL WHERE run = ? AND retry_at IS NOT NULL", [id])? > 0 {
            runs::wake(db, id)?;
        }
        let children =
            db.query_all("SELECT id FROM runs WHERE parent = ? AND ended IS NULL", [id], |row| row.get::<String>(0))?;
        children.iter().try_for_each(|child| self.prepare_open_run(db, child, on_unknown))
    }
}

fn check_resumable(db: &Connection, run: &Run) -> Result<()> {
    let id = &run.id;
    match run.status {
        RunStatus::Done | RunStatus::Cancelled => Err(run.already_ended_error()),
        RunStatus::Failed if let Some(step) = find_step_name(db, id, "'undone', 'undo failed'")? => {
            Err(Error::failed(format!("run {id} cannot be resumed, because \"{step}\" was undone when the run failed"))
                .hint(format!("start a new run with `hubrun flow {}`", run.flow)))
        }
        RunStatus::Running | RunStatus::Waiting | RunStatus::Failed => Ok(()),
    }
}

fn reopen_run(db: &Connection, id: &str, on_unknown: Option<UnknownStepAction>) -> Result<()> {
    let run = runs::lock(db, id)?;
    check_resumable(db, &run)?;
    if run.status != RunStatus::Failed {
        return Ok(());
    }
    if find_step_name(db, id, "'unknown'")?.is_some() {
        let Some(choice) = on_unknown else {
            return Err(run.error.unwrap_or_else(|| Error::failed("a step's outcome is unknown")));
        };
        resolve_unknown_steps(db, id, choice)?;
    }
    for child in children_to_reopen(db, id)? {
        reopen_run(db, &child, on_unknown)?;
    }
    let reset_steps = format!("UPDATE steps SET status = 'waiting', error = NULL WHERE {LAST_FAILED_STEPS}");
    db.execute(&reset_steps, [id])?;
    let reset_run =
        "UPDATE runs SET status = 'running', error = NULL, ended = NULL, admitted = 0, worked_ms = 0 WHERE id = ?";
    db.execute(reset_run, [id])?;
    Ok(())
}

/// Returns the name of a step that has one of `statuses`, which is a list of SQL strings.
fn find_step_name(db: &Connection, run_id: &str, statuses: &str) -> Result<Option<String>> {
    db.query_scalar(&format!("SELECT name FROM steps WHERE run = ? AND status IN ({statuses})"), [run_id])
}

fn resolve_unknown_steps(db: &Connection, run_id: &str, choice: UnknownStepAction) -> Result<()> {
    let status = match choice {
        UnknownStepAction::Again => StepStatus::Waiting,
        UnknownStepAction::Skip => StepStatus::Done,
    };
    let update = "UPDATE steps SET status = ?, error = NULL, undoable = 0, interruptions = 0
                  WHERE run = ? AND status = 'unknown'";
    db.execute(update, (status, run_id))?;
    Ok(())
}

/// Returns the failed children whose outcome is unknown, or that made the run's last step fail.
fn children_to_reopen(db: &Connection, run_id: &str) -> Result<Vec<String>> {
    let [kind, run] = ["kind", "run"].map(|field| json_field(db, "error", field));
    let query = format!(
        "SELECT id FROM runs WHERE parent = ?1 AND status = 'failed'
         AND ({kind} = 'unknown' OR id IN (SELECT {run} FROM steps WHERE {LAST_FAILED_STEPS}))"
    );
    db.query_all(&query, [run_id], |row| row.get(0))
}
