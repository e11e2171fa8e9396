//! Restoring a backup, while other processes use the database.

use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::backup::{copy_database, open_backup};
use super::sql::{Connection, Json};
use super::sqlite::check_not_corrupt;
use super::sqlite::migrations::migrate;
use super::tables::{self, TABLES};
use super::{AuditRow, Store, access_changes, audit, memory_index, wait};
use crate::clock;
use crate::domain::Caller;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::value::json;

/// No record or registered client is lost, a revoked token stays revoked, and a name stays tied to its subject.
const MERGED_TABLES: [&str; 5] = ["audit", "token_usage", "tokens", "identities", "oauth_clients"];
/// Since the backup, links may have been used, sessions and OAuth grants ended, held calls made, and signals and
/// messages delivered.
const EMPTIED_TABLES: [&str; 9] = [
    "messaging_tasks",
    "messaging_requests",
    "links",
    "visits",
    "oauth_grants",
    "oauth_tokens",
    "held_calls",
    "waits",
    "signals",
];

pub struct RestoreReport {
    pub approvals_voided: usize,
    pub runs_stopped: usize,
    /// Where the database from before the restore was saved.
    pub previous: PathBuf,
}

impl Store {
    /// Restores in one transaction, so a server sees either the old state or the restored one.
    pub fn restore(&self, by: &Caller, source: &Path) -> Result<RestoreReport> {
        let original = open_backup(source)?;
        check_not_corrupt(&original).map_err(|error| error.with_kind(ErrorKind::Invalid).about(source.display()))?;
        let copy = NamedTempFile::new_in(&self.folder).context(|| "cannot restore")?;
        copy_database(&original, copy.path())?;
        let mut backup = rusqlite::Connection::open(copy.path())?;
        migrate(&mut backup)?;
        if let Err(error) = self.check_key(&backup) {
            if self.is_shared() {
                // No replica could start afterwards, to undo it.
                return Err(error.about(source.display()));
            }
            tracing::warn!("the hub will need the key that the backup was made with, which is not this process's");
        }

        let previous = self.save_current_database()?;
        let (approvals_voided, runs_stopped) = self.write_bulk(|db| {
            replace_tables(db, &backup)?;
            if self.is_shared() {
                self.key_for_writing(db)?;
            }
            let details = json!({ "file": source.file_name().map(|name| name.to_string_lossy()) });
            audit::insert(db, &AuditRow::action(by, "restore", details))?;
            // What was unfinished in the backup may have progressed since, so none of it continues automatically.
            db.execute("UPDATE schedules SET last_slot = ?", [clock::now()])?;
            Ok((void_unspent_approvals(db)?, fail_open_runs(db)?))
        })?;
        self.wait_for_caches();
        Ok(RestoreReport { approvals_voided, runs_stopped, previous })
    }

    /// Copies the database to a new file and returns its path. A corrupt database is moved instead, so that the next
    /// connection creates a new one.
    fn save_current_database(&self) -> Result<PathBuf> {
        let saved = self.folder.join(format!("before-restore-{}.db", clock::now()));
        if !self.sqlite().map_or(Ok(false), |sqlite| sqlite.move_if_corrupt(&saved))? {
            self.back_up(&saved)?;
        }
        Ok(saved)
    }
}

fn replace_tables(db: &Connection, backup: &Connection) -> Result<()> {
    access_changes::count_change(db)?;
    tables::lock_all(db)?;
    for (table, _) in TABLES.iter().filter(|(table, _)| !MERGED_TABLES.contains(table)) {
        db.execute(&format!("DELETE FROM {table}"), ())?;
    }
    db.execute("DELETE FROM tokens WHERE revoked IS NULL", ())?;
    for table in EMPTIED_TABLES {
        backup.execute(&format!("DELETE FROM {table}"), ())?;
    }
    backup.execute("UPDATE identities SET signed_in = 0", ())?;
    tables::copy_all(backup, db)?;
    memory_index::rebuild(db)
}

/// Returns how many there were.
fn void_unspent_approvals(db: &Connection) -> Result<usize> {
    let update = "UPDATE approvals SET status = 'closed' WHERE status IN ('pending', 'approved') AND spent = 0
                  AND (status = 'pending' OR run IS NULL OR run IN (SELECT id FROM runs WHERE status != 'done'))";
    db.execute(update, ())
}

/// Returns how many there were.
fn fail_open_runs(db: &Connection) -> Result<usize> {
    let error = Error::new(ErrorKind::Unknown, "the run was restored from a backup, and may have gone further since")
        .hint("`hubrun runs show` has the steps that are in the backup; `hubrun runs resume` would run all the others");
    let update = format!(
        "UPDATE runs SET status = 'failed', error = ?, ended = ?, holder = NULL, {} WHERE ended IS NULL",
        wait::CLEAR_COLUMNS
    );
    db.execute(&update, (Json(error), clock::now()))
}
