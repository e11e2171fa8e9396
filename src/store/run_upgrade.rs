//! Moving a run to the latest scripts, once its journal has been checked against them.

use std::collections::BTreeSet;

use super::run_lifecycle::end_waits;
use super::sql::Connection;
use super::{JournalEntry, Scripts, Store, pinned_scripts, runs, signals};
use crate::error::{Error, Result};

pub struct Upgrade<'a> {
    pub scripts: &'a dyn Scripts,
    /// A run, and the descendants that go on with it.
    pub runs: Vec<CheckedRun>,
}

pub struct CheckedRun {
    pub id: String,
    /// The journal that was checked.
    pub journal: Vec<JournalEntry>,
    /// Its last position, if that is unfinished and the new scripts have something else there.
    pub dropped_position: Option<u32>,
}

impl Store {
    /// Locks the runs, and fails if one has moved on since it was checked.
    pub(super) fn check_unchanged(&self, db: &Connection, upgrade: &Upgrade) -> Result<()> {
        let summary = |step: &JournalEntry| (step.position, step.branch.clone(), step.status.as_str(), step.tries);
        for CheckedRun { id, journal, .. } in &upgrade.runs {
            let run = runs::lock(db, id)?;
            let stored = db.query_all("SELECT * FROM steps WHERE run = ?", [id], JournalEntry::read)?;
            let is_same = BTreeSet::from_iter(stored.iter().map(summary)) == journal.iter().map(summary).collect();
            if self.is_leased(&run) || !is_same {
                return Err(Error::failed(format!("run {id} is at work")).hint("try again once it waits or has failed"));
            }
            if run.ended.is_none() && run.error.is_some() {
                return Err(Error::failed(format!("run {id} is being undone, so it keeps its scripts")));
            }
        }
        Ok(())
    }
}

pub(super) fn apply(db: &Connection, upgrade: &Upgrade) -> Result<()> {
    pinned_scripts::store(db, upgrade.scripts)?;
    let mut previous_scripts = BTreeSet::new();
    for CheckedRun { id, journal, dropped_position } in &upgrade.runs {
        previous_scripts.insert(runs::load(db, id)?.scripts);
        db.execute("UPDATE runs SET scripts = ? WHERE id = ?", [upgrade.scripts.manifest_hash(), id])?;
        runs::wake(db, id)?;
        let Some(position) = *dropped_position else { continue };
        // Another step in its place would be taken for a retry, and its own signal would not be sent.
        if let Some(step) = journal.last()
            && signals::has_step_sent_signal(db, id, position)?
        {
            let message = format!(
                "run {id} keeps its scripts: step \"{}\" has sent a signal, so it must keep its name and place",
                step.name
            );
            return Err(Error::failed(message));
        }
        db.execute("DELETE FROM steps WHERE run = ? AND position = ?", (id, position))?;
        end_waits(db, id)?;
        // A decision that the run has not read yet was about the dropped entry.
        let is_approval = |step: &&JournalEntry| step.position == position && step.kind == "approve";
        if let Some(step) = journal.iter().find(is_approval) {
            let void = "UPDATE approvals SET status = 'closed' WHERE id =
                        (SELECT id FROM approvals WHERE run = ? AND step = ? ORDER BY rowid DESC LIMIT 1)";
            db.execute(void, [id, &step.name])?;
        }
    }
    pinned_scripts::delete_unused(db, &previous_scripts)
}
