//! Backup and restore. Both work while other processes use the database.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::{OpenFlags, TransactionBehavior};
use tempfile::NamedTempFile;

use super::sql::{Connection, Json};
use super::sqlite::migrations::{format_version, migrate};
use super::sqlite::{DATABASE_FILE, check_not_corrupt};
use super::{AuditRow, Store, audit, wait};
use crate::clock;
use crate::domain::{Caller, Layout};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::value::json;

/// A restore replaces every table but these.
const PRESERVED_TABLES: &str = "'audit', 'audit_files', 'token_usage', 'tokens'";
/// The audit log and the record of usage lose no row, and a revoked token stays revoked.
const MERGE_PRESERVED_TABLES: &str = "
    INSERT INTO audit
        (id, parent, time, caller, surface, agent, team, flow, tool, source, args, outcome, reason, duration_ms)
        SELECT id, parent, time, caller, surface, agent, team, flow, tool, source, args, outcome, reason, duration_ms
        FROM backup.audit WHERE id NOT IN (SELECT id FROM main.audit) ORDER BY seq;
    INSERT OR IGNORE INTO main.token_usage SELECT * FROM backup.token_usage;
    DELETE FROM main.tokens WHERE revoked IS NULL;
    INSERT OR IGNORE INTO main.tokens SELECT * FROM backup.tokens;";
/// Since the backup, links may have been used, web sessions ended and held calls made. The full-text index of memories stores no text
/// to copy, so it is rebuilt.
const CLEAN_UP_AFTER_RESTORE: &str = "
    DELETE FROM main.links;
    DELETE FROM main.visits;
    DELETE FROM main.held_calls;
    INSERT INTO main.thought_words (thought_words) VALUES ('delete-all');
    INSERT INTO main.thought_words (rowid, text, tags) SELECT seq, text, tags FROM main.thoughts;";

pub struct RestoreReport {
    pub approvals_voided: usize,
    pub runs_stopped: usize,
    /// Where the database from before the restore was saved.
    pub previous: PathBuf,
}

impl Store {
    /// Returns the backup's size in bytes. It may overwrite an earlier backup, but no other file.
    pub fn back_up(&self, destination: &Path) -> Result<u64> {
        let cannot_write = || format!("cannot write {}", destination.display());
        let is_audit_imported = self.import_audit_files().is_ok();
        if destination.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            self.check_may_overwrite(destination)?;
        }
        let temp_file = temp_file_beside(destination).context(cannot_write)?;
        self.sqlite().ok_or_else(needs_sqlite)?.with_connection(|db| copy_database(db, temp_file.path()))?;
        if !is_audit_imported {
            self.sqlite()
                .ok_or_else(needs_sqlite)?
                .import_audit_files_into(&mut rusqlite::Connection::open(temp_file.path())?)?;
        }
        sync_and_persist(temp_file, destination).context(cannot_write)
    }

    fn check_may_overwrite(&self, path: &Path) -> Result<()> {
        let live_suffix = Path::new(Layout::STATE_FOLDER).join(DATABASE_FILE);
        let is_live = path.canonicalize().is_ok_and(|real_path| real_path.ends_with(live_suffix));
        let reason = match open_backup(path) {
            Ok(_) if is_live => "is a hub's own database, not a backup",
            Ok(backup) if has_audit_rows(&backup)? && !self.read(has_audit_rows)? => {
                "contains state, and the hub has none"
            }
            Ok(_) => return Ok(()),
            Err(_) => "exists, and is not a backup",
        };
        Err(Error::invalid(format!("{} {reason}", path.display())).hint("name a new file"))
    }

    /// Restores in one transaction, so a server sees either the old state or the restored one.
    pub fn restore(&self, by: &Caller, source: &Path) -> Result<RestoreReport> {
        let backup = open_backup(source)?;
        check_not_corrupt(&backup).map_err(|error| error.with_kind(ErrorKind::Invalid).about(source.display()))?;
        let migrated_backup = NamedTempFile::new_in(&self.folder).context(|| "cannot restore")?;
        copy_database(&backup, migrated_backup.path())?;
        migrate(&mut rusqlite::Connection::open(migrated_backup.path())?)?;

        let previous = self.save_current_database()?;
        let mut db = self.sqlite().ok_or_else(needs_sqlite)?.connect()?;
        db.pragma_update(None, "synchronous", "FULL")?;
        db.execute("ATTACH ? AS backup", [migrated_backup.path().to_string_lossy()])?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        replace_tables(&transaction)?;
        transaction.execute_batch(MERGE_PRESERVED_TABLES)?;
        transaction.execute_batch(CLEAN_UP_AFTER_RESTORE)?;

        // What was unfinished in the backup may have progressed since, so none of it continues automatically.
        let approvals_voided = void_unspent_approvals(&*transaction)?;
        let runs_stopped = fail_open_runs(&*transaction)?;
        transaction.execute("UPDATE main.schedules SET last_slot = ?", [clock::now()])?;

        let details = json!({ "file": source.file_name().map(|name| name.to_string_lossy()) });
        audit::insert(&*transaction, &AuditRow::action(by, "restore", details))?;
        transaction.commit()?;
        Ok(RestoreReport { approvals_voided, runs_stopped, previous })
    }

    /// Copies the database to a new file and returns its path. A corrupt database is moved instead, so that the next
    /// connection creates a new one.
    fn save_current_database(&self) -> Result<PathBuf> {
        let saved = self.folder.join(format!("before-restore-{}.db", clock::now()));
        if !self.sqlite().ok_or_else(needs_sqlite)?.move_if_corrupt(&saved)? {
            self.back_up(&saved)?;
        }
        Ok(saved)
    }
}

fn temp_file_beside(path: &Path) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    NamedTempFile::new_in(path.parent().unwrap_or(&path))
}

/// Returns the file's size.
fn sync_and_persist(temp_file: NamedTempFile, destination: &Path) -> io::Result<u64> {
    temp_file.as_file().sync_all()?;
    let file = temp_file.persist(destination)?;
    Ok(file.metadata()?.len())
}

/// `destination` must be an empty file.
fn copy_database(db: &rusqlite::Connection, destination: &Path) -> Result<()> {
    db.execute("VACUUM INTO ?", [destination.to_string_lossy()])?;
    Ok(())
}

fn has_audit_rows(db: &Connection) -> Result<bool> {
    Ok(db.query_scalar::<bool>("SELECT true FROM audit LIMIT 1", ())?.is_some())
}

fn open_backup(path: &Path) -> Result<rusqlite::Connection> {
    let not_a_backup = || Error::invalid(format!("{} is not a backup of a hub", path.display()));
    fs::File::open(path)
        .context(|| format!("cannot read {}", path.display()))
        .map_err(|error| error.with_kind(ErrorKind::Invalid))?;
    let db =
        rusqlite::Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(|_| not_a_backup())?;
    let has_tables = db.table_exists(None::<&str>, "audit_files").map_err(|_| not_a_backup())?;
    let version = format_version(&db).map_err(|error| error.about(path.display()))?;
    if version == 0 || !has_tables {
        return Err(not_a_backup());
    }
    Ok(db)
}

/// Replaces each table's rows with those of the attached backup.
fn replace_tables(db: &rusqlite::Connection) -> Result<()> {
    let list_tables = format!(
        "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'
         AND name NOT LIKE 'sqlite%' AND name NOT IN ({PRESERVED_TABLES})"
    );
    for table in Connection::query_all(db, &list_tables, (), |row| row.get::<String>(0))? {
        db.execute_batch(&format!("DELETE FROM main.{table}; INSERT INTO main.{table} SELECT * FROM backup.{table}"))?;
    }
    Ok(())
}

/// Returns how many there were.
fn void_unspent_approvals(db: &Connection) -> Result<usize> {
    let update = "UPDATE main.approvals SET status = 'closed' WHERE status IN ('pending', 'approved') AND spent = 0
                  AND (status = 'pending' OR run IS NULL OR run IN (SELECT id FROM main.runs WHERE status != 'done'))";
    db.execute(update, ())
}

/// Returns how many there were.
fn fail_open_runs(db: &Connection) -> Result<usize> {
    let error = Error::new(ErrorKind::Unknown, "the run was restored from a backup, and may have gone further since")
        .hint("`hubrun runs show` has the steps that are in the backup; `hubrun runs resume` would run all the others");
    let update = format!(
        "UPDATE main.runs SET status = 'failed', error = ?, ended = ?, holder = NULL, {} WHERE ended IS NULL",
        wait::CLEAR_COLUMNS
    );
    db.execute(&update, (Json(error), clock::now()))
}

fn needs_sqlite() -> Error {
    Error::invalid("this works only on SQLite")
}
