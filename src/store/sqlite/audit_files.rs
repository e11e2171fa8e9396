//! Audit files: the fast way to write to the audit log. A call appends one line to its process's file, which costs a
//! tenth of a commit and also survives `kill -9`. Any process then imports the lines into the database.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::Sqlite;
use crate::clock;
use crate::error::{Context, Result};
use crate::store::sql::Connection;
use crate::store::{AuditRow, audit, liveness};

/// A process starts a new file once its current one has reached this size.
const MAX_FILE_BYTES: usize = 4 << 20;
const INITIAL_QUEUE_BYTES: usize = 1000;
const READ_BUFFER_BYTES: usize = 64 << 10;

/// Appends to this process's audit file.
#[derive(Default)]
pub(super) struct AuditWriter {
    file: Option<AuditFile>,
    /// The lines of `batch`, which are not written yet.
    queued: Vec<u8>,
    batch: AuditBatch,
}

struct AuditFile {
    file: File,
    bytes_written: usize,
}

impl AuditFile {
    fn create(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: liveness::create_locked(folder, &clock::ordered_id())?, bytes_written: 0 })
    }

    fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }
}

/// Rows that share one write, and its result.
#[derive(Clone, Default)]
pub struct AuditBatch(Arc<OnceLock<Result<()>>>);

impl AuditWriter {
    fn write_queued(&mut self, sqlite: &Sqlite) -> io::Result<()> {
        let lines = std::mem::replace(&mut self.queued, Vec::with_capacity(INITIAL_QUEUE_BYTES));
        // After a failed write the file is not put back, so that no line follows a partial one.
        let mut current = match self.file.take() {
            Some(current) if current.bytes_written < MAX_FILE_BYTES => current,
            _ => AuditFile::create(&sqlite.audit_folder())?,
        };
        current.file.write_all(&lines)?;
        current.bytes_written += lines.len();
        self.file = Some(current);
        Ok(())
    }
}

impl Sqlite {
    fn audit_folder(&self) -> PathBuf {
        self.folder.join("audit")
    }

    /// The row is not recorded until `write_audit_batch` has succeeded.
    pub fn queue_audit_row(&self, row: &AuditRow) -> Result<AuditBatch> {
        self.check_not_lost()?;
        let mut writer = self.audit_writer.lock();
        serde_json::to_writer(&mut writer.queued, &row.fields()).context(|| "cannot write the audit log")?;
        writer.queued.push(b'\n');
        Ok(writer.batch.clone())
    }

    /// The first caller writes the whole batch, and the others get the same result.
    pub fn write_audit_batch(&self, batch: &AuditBatch) -> Result<()> {
        let write = || {
            let mut writer = self.audit_writer.lock();
            writer.batch = AuditBatch::default();
            writer.write_queued(self).context(|| "cannot write the audit log")
        };
        batch.0.get_or_init(write).clone()
    }

    /// Closes this process's file if it was deleted, so that the next write starts a new one.
    pub(super) fn close_audit_file_if_deleted(&self) {
        let mut writer = self.audit_writer.lock();
        if writer.file.as_ref().is_some_and(AuditFile::is_deleted) {
            writer.file = None;
        }
    }

    /// Closes this process's file and imports it.
    pub(super) fn close_audit(&self) -> Result<()> {
        let had_file = self.audit_writer.lock().file.take().is_some();
        if had_file {
            self.import_audit_files()?;
        }
        Ok(())
    }

    /// Imports the files into a backup, for when the hub's database cannot be written.
    pub fn import_audit_files_into(&self, backup: &mut rusqlite::Connection) -> Result<()> {
        let folder = self.audit_folder();
        let transaction = backup.transaction()?;
        let mut names = liveness::file_names(&folder);
        names.sort();
        for name in names {
            if let Ok(file) = File::open(folder.join(&name)) {
                import_lines(&*transaction, &name, file)?;
            }
        }
        Ok(transaction.commit()?)
    }

    /// Copies every complete line into the database exactly once, and deletes the files that no process still writes.
    pub fn import_audit_files(&self) -> Result<()> {
        let folder = self.audit_folder();
        let offsets = self.with_connection(|db| imported_offsets(db))?;
        let mut names = liveness::file_names(&folder);
        names.retain(|name| needs_import(&folder.join(name), offsets.get(name).copied()));
        names.sort();
        for name in names {
            let path = folder.join(&name);
            let is_finished = self.transact(false, |db| {
                forget_deleted_files(db, &folder)?;
                let Ok(file) = File::open(&path) else { return Ok(false) };
                // This is checked before reading, so that no line can be appended between the import and the deletion.
                let is_finished = liveness::is_abandoned(&file);
                import_lines(db, &name, file)?;
                Ok(is_finished)
            })?;
            if is_finished {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// Returns how many bytes of each file have been imported.
fn imported_offsets(db: &Connection) -> Result<HashMap<String, i64>> {
    let rows = db.query_all("SELECT name, folded FROM audit_files", (), |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(rows.into_iter().collect())
}

/// Returns whether the file has new lines, or is abandoned and so due to be deleted.
fn needs_import(path: &Path, imported_offset: Option<i64>) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let has_changed = file.metadata().is_ok_and(|metadata| Some(metadata.len() as i64) != imported_offset);
    has_changed || liveness::is_abandoned(&file)
}

fn forget_deleted_files(db: &Connection, folder: &Path) -> Result<()> {
    for name in imported_offsets(db)?.keys() {
        if !folder.join(name).exists() {
            db.execute("DELETE FROM audit_files WHERE name = ?", [name])?;
        }
    }
    Ok(())
}

/// Inserts the complete lines after the file's stored offset, and stores the new offset.
fn import_lines(db: &Connection, name: &str, mut file: File) -> Result<()> {
    let cannot_read = || "cannot read the audit log";
    let mut offset: i64 = db.query_scalar("SELECT folded FROM audit_files WHERE name = ?", [name])?.unwrap_or(0);
    let end = file.metadata().context(cannot_read)?.len() as i64;
    file.seek(SeekFrom::Start(offset as u64)).context(cannot_read)?;
    let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, file);
    let mut line = Vec::new();
    while offset < end {
        line.clear();
        reader.read_until(b'\n', &mut line).context(cannot_read)?;
        if !line.ends_with(b"\n") {
            break;
        }
        match serde_json::from_slice(&line) {
            Ok(row) => audit::insert(db, &row)?,
            Err(error) => tracing::warn!("a damaged line of the audit file {name} was left out: {error}"),
        }
        offset += line.len() as i64;
    }
    db.execute("INSERT OR REPLACE INTO audit_files VALUES (?, ?)", (name, offset))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Caller;
    use crate::store::{AuditFilter, Store};

    #[test]
    fn a_failed_write_fails_every_row_of_its_batch_and_no_later_one() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path());
        store.prepare().unwrap();
        let sqlite = store.sqlite().unwrap();
        let row = |tool| AuditRow::new(&Caller::new("ana", "api"), tool);
        fs::write(sqlite.audit_folder(), "a file where the folder should be").unwrap();

        let batches = ["first", "second"].map(|tool| sqlite.queue_audit_row(&row(tool)).unwrap());
        let first_error = sqlite.write_audit_batch(&batches[0]).unwrap_err();
        fs::remove_file(sqlite.audit_folder()).unwrap();
        assert_eq!(sqlite.write_audit_batch(&batches[1]), Err(first_error));

        store.record(&row("third")).unwrap();
        let recorded = store.audit_rows(&AuditFilter::default(), 10).unwrap();
        assert_eq!(recorded.iter().map(|row| &row.tool).collect::<Vec<_>>(), ["third"]);
    }
}
