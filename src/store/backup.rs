//! Backups. One is an SQLite file, whichever database the hub has, and is made while other processes use the database.

use std::fs;
use std::io;
use std::path::Path;

use rusqlite::OpenFlags;
use tempfile::NamedTempFile;

use super::database::Database;
use super::postgres::Postgres;
use super::sqlite::migrations::{format_version, migrate};
use super::sqlite::{DATABASE_FILE, Sqlite};
use super::tables::{self, has_rows};
use super::{Store, memory_index};
use crate::domain::Layout;
use crate::error::{Context, Error, ErrorKind, Result};

impl Store {
    /// Returns the backup's size in bytes. It may overwrite an earlier backup, but no other file.
    pub fn back_up(&self, destination: &Path) -> Result<u64> {
        let cannot_write = || format!("cannot write {}", destination.display());
        let is_audit_imported = self.import_audit_files().is_ok();
        if destination.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            self.check_may_overwrite(destination)?;
        }
        let temp_file = temp_file_beside(destination).context(cannot_write)?;
        match self.prepared_database()? {
            Database::Sqlite(sqlite) => back_up_sqlite(sqlite, temp_file.path(), is_audit_imported)?,
            Database::Postgres(postgres) => back_up_postgres(postgres, temp_file.path())?,
        }
        sync_and_persist(temp_file, destination).context(cannot_write)
    }

    fn check_may_overwrite(&self, path: &Path) -> Result<()> {
        let live_suffix = Path::new(Layout::STATE_FOLDER).join(DATABASE_FILE);
        let is_live = path.canonicalize().is_ok_and(|real_path| real_path.ends_with(live_suffix));
        let reason = match open_backup(path) {
            Ok(_) if is_live => "is a hub's own database, not a backup",
            Ok(backup) if has_rows(&backup, "audit")? && !self.read(|db| has_rows(db, "audit"))? => {
                "contains state, and the hub has none"
            }
            Ok(_) => return Ok(()),
            Err(_) => "exists, and is not a backup",
        };
        Err(Error::invalid(format!("{} {reason}", path.display())).hint("name a new file"))
    }
}

fn back_up_sqlite(sqlite: &Sqlite, destination: &Path, is_audit_imported: bool) -> Result<()> {
    sqlite.with_connection(|db| copy_database(db, destination))?;
    if !is_audit_imported {
        sqlite.import_audit_files_into(&mut rusqlite::Connection::open(destination)?)?;
    }
    Ok(())
}

fn back_up_postgres(postgres: &Postgres, destination: &Path) -> Result<()> {
    let mut backup = rusqlite::Connection::open(destination)?;
    migrate(&mut backup)?;
    // Without a write-ahead log, it is one file that can be read from a read-only folder.
    backup.pragma_update(None, "journal_mode", "DELETE")?;
    let transaction = backup.transaction()?;
    postgres.with_session(|session| {
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        session.transact_bulk(begin, || tables::copy_all(session, &*transaction))
    })?;
    memory_index::rebuild(&*transaction)?;
    Ok(transaction.commit()?)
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
pub(super) fn copy_database(db: &rusqlite::Connection, destination: &Path) -> Result<()> {
    db.execute("VACUUM INTO ?", [destination.to_string_lossy()])?;
    Ok(())
}

pub(super) fn open_backup(path: &Path) -> Result<rusqlite::Connection> {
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
