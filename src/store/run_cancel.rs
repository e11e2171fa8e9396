//! Ending a run early, because it was cancelled or is failing. Its child runs are cancelled with it.

use super::run_lifecycle::{end_run, end_waits};
use super::sql::{Connection, Json};
use super::wake_ups::Topic;
use super::{AuditRow, Lease, Run, Store, audit, runs};
use crate::domain::Caller;
use crate::error::{Error, ErrorKind, Result};
use crate::value::json;

impl Store {
    /// Records why the run must end, before its steps are undone. Returns that reason, or an earlier one if the run
    /// already has one.
    pub fn mark_failing(&self, lease: &Lease, reason: &Error) -> Result<Error> {
        let reason = self.write_for_run(|db| {
            let reason = lease.check(db)?.unwrap_or_else(|| reason.clone());
            if reason.kind() != ErrorKind::Unknown {
                self.cancel_children(db, &lease.run, &Error::new(ErrorKind::Cancelled, "its parent run failed"))?;
            }
            set_error(db, &lease.run, &reason)?;
            Ok(reason)
        })?;
        self.wake(Topic::Runs);
        Ok(reason)
    }

    /// Ends a run and its children. A run that is leased, or has steps to undo, is asked to end itself.
    pub fn cancel_run(&self, by: &Caller, id: &str) -> Result<Run> {
        self.transact_and_wake(true, |db| {
            let run = runs::lock(db, id)?;
            if run.ended.is_some() {
                return Err(run.already_ended_error());
            }
            let reason = Error::new(ErrorKind::Cancelled, format!("cancelled by {}", by.name()));
            self.cancel_in(db, &run, &reason)?;
            audit::insert(db, &AuditRow::action(by, "run-cancel", json!({ "run": id, "flow": run.flow })))?;
            runs::load(db, id)
        })
    }

    fn cancel_children(&self, db: &Connection, id: &str, reason: &Error) -> Result<()> {
        let children =
            db.query_all("SELECT * FROM runs WHERE parent = ? AND ended IS NULL FOR UPDATE", [id], Run::read)?;
        for child in &children {
            self.cancel_in(db, child, reason)?;
        }
        Ok(())
    }

    pub(super) fn cancel_in(&self, db: &Connection, run: &Run, reason: &Error) -> Result<()> {
        self.cancel_children(db, &run.id, reason)?;
        let reason = run.error.as_ref().unwrap_or(reason);
        if !self.is_leased(run) && !has_steps_to_undo(db, &run.id)? {
            return end_run(db, run, Err(reason)).map(drop);
        }
        set_error(db, &run.id, reason)?;
        end_waits(db, &run.id)?;
        runs::wake(db, &run.id)
    }
}

fn set_error(db: &Connection, run_id: &str, error: &Error) -> Result<()> {
    db.execute("UPDATE runs SET error = ? WHERE id = ?", (Json(error), run_id))?;
    Ok(())
}

fn has_steps_to_undo(db: &Connection, run_id: &str) -> Result<bool> {
    let query = "SELECT true FROM steps WHERE run = ? AND undoable = 1 AND status = 'done' LIMIT 1";
    Ok(db.query_scalar::<bool>(query, [run_id])?.is_some())
}
