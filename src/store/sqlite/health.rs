//! Detecting a database that was deleted, cannot be written, or is corrupt.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering;

use rusqlite::{Connection, ErrorCode};

use super::{DATABASE_FILE, Sqlite};
use crate::domain::Layout;
use crate::error::{Context, Error, Result};

/// Tells a file from another that later takes its path.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileId {
    device: u64,
    inode: u64,
}

impl Sqlite {
    pub(super) fn current_file_id(&self) -> Option<FileId> {
        let metadata = fs::metadata(self.path()).ok()?;
        Some(FileId { device: metadata.dev(), inode: metadata.ino() })
    }

    /// Fails once `detect_state_loss` has found that the database was deleted or replaced.
    pub fn check_not_lost(&self) -> Result<()> {
        if !self.is_lost.load(Ordering::Relaxed) {
            return Ok(());
        }
        let message = format!("{}/{DATABASE_FILE} was deleted or replaced while hubrun ran", Layout::STATE_FOLDER);
        Err(Error::failed(message).hint("restart hubrun; `hubrun restore FILE` brings back a backup"))
    }

    /// Fails if the database was deleted or replaced. A deleted database still works for the processes that have it
    /// open, but no other process sees it, and it is gone when they exit.
    pub fn detect_state_loss(&self) -> Result<()> {
        if let Some(original) = self.file_id.get()
            && self.current_file_id() != Some(*original)
        {
            self.is_lost.store(true, Ordering::Relaxed);
        }
        self.close_audit_file_if_deleted();
        self.check_not_lost()
    }

    /// Checks that a call could be recorded now.
    pub fn check_health(&self) -> Result<()> {
        self.detect_state_loss()?;
        self.with_connection(|db| Ok(db.prepare_cached("SELECT folded FROM audit_files")?.exists([])?))?;
        self.write_probe_file().map_err(|error| {
            Error::failed(error.kind().to_string()).about(format_args!("{} cannot be written", Layout::STATE_FOLDER))
        })
    }

    fn write_probe_file(&self) -> io::Result<()> {
        const PROBE: [u8; 16 << 10] = [1; _];
        tempfile::tempfile_in(&self.folder)?.write_all(&PROBE)
    }

    pub fn check_integrity(&self) -> Result<()> {
        self.with_connection(|db| check_not_corrupt(db))
            .map_err(|error| error.hint("`hubrun restore FILE` replaces it with a backup"))
    }

    /// Moves a corrupt database, so that the next connection creates a new one. Returns whether it was corrupt.
    pub fn move_if_corrupt(&self, destination: &Path) -> Result<bool> {
        let current = self.path();
        let is_corrupt = Connection::open(&current).is_ok_and(|db| matches!(find_corruption(&db), Ok(Some(_))));
        if is_corrupt {
            self.idle_connections.lock().clear();
            for extension in ["db-wal", "db-shm"] {
                _ = fs::rename(current.with_extension(extension), destination.with_extension(extension));
            }
            fs::rename(current, destination).context(|| "cannot move the damaged database aside")?;
        }
        Ok(is_corrupt)
    }
}

/// Returns SQLite's description of the first corruption that it finds.
fn find_corruption(db: &Connection) -> rusqlite::Result<Option<String>> {
    match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
        Ok(report) if report == "ok" => Ok(None),
        Ok(report) => Ok(Some(report)),
        Err(error) => match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Ok(Some(error.to_string())),
            _ => Err(error),
        },
    }
}

pub fn check_not_corrupt(db: &Connection) -> Result<()> {
    match find_corruption(db)? {
        Some(corruption) => Err(Error::failed(format!("the database is damaged: {corruption}"))),
        None => Ok(()),
    }
}
