//! The quick way into the audit log. A call appends one line to its process's own file, which costs a
//! tenth of a commit and survives `kill -9` as well. Any process folds the lines into the database.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rusqlite::Connection;

use super::sql::Statements;
use super::{AuditRow, Store, audit, liveness};
use crate::clock;
use crate::error::{Context, Result};

const NEW_FILE_AFTER_BYTES: usize = 4 << 20;
const QUEUE_BYTES: usize = 1000;

/// This process's end of the audit log.
#[derive(Default)]
pub(super) struct AuditWriter {
    file: Option<OwnFile>,
    /// The lines of `batch`, which are not written yet.
    queued: Vec<u8>,
    batch: AuditBatch,
}

struct OwnFile {
    file: File,
    written: usize,
}

/// Rows that share one write, and its result.
#[derive(Clone, Default)]
pub struct AuditBatch(Arc<OnceLock<Result<()>>>);

impl AuditWriter {
    fn write_queued(&mut self, store: &Store) -> std::io::Result<()> {
        let lines = std::mem::replace(&mut self.queued, Vec::with_capacity(QUEUE_BYTES));
        // After a failed write the file is not put back, so that no line follows a torn one.
        let mut current = match self.file.take() {
            Some(current) if current.written < NEW_FILE_AFTER_BYTES => current,
            _ => OwnFile { file: liveness::create_locked(&store.audit_folder(), &clock::ordered_id())?, written: 0 },
        };
        current.file.write_all(&lines)?;
        current.written += lines.len();
        self.file = Some(current);
        Ok(())
    }
}

impl Store {
    fn audit_folder(&self) -> PathBuf {
        self.folder.join("audit")
    }

    pub fn record(&self, row: &AuditRow) -> Result<()> {
        self.write_audit_batch(&self.queue_audit_row(row)?)
    }

    /// The row is not recorded until `write_audit_batch` has succeeded.
    pub fn queue_audit_row(&self, row: &AuditRow) -> Result<AuditBatch> {
        self.check_not_lost()?;
        let mut writer = self.audit_writer.lock();
        serde_json::to_writer(&mut writer.queued, &row.fields()).context(|| "cannot write the audit log")?;
        writer.queued.push(b'\n');
        Ok(writer.batch.clone())
    }

    /// Whoever comes first writes the whole batch, and the others get the same result.
    pub fn write_audit_batch(&self, batch: &AuditBatch) -> Result<()> {
        let write = || {
            let mut writer = self.audit_writer.lock();
            writer.batch = AuditBatch::default();
            writer.write_queued(self).context(|| "cannot write the audit log")
        };
        batch.0.get_or_init(write).clone()
    }

    pub(super) fn leave_deleted_audit_file(&self) {
        self.audit_writer.lock().file.take_if(|own| own.file.metadata().is_ok_and(|about| about.nlink() == 0));
    }

    /// For a backup, when the hub's own database cannot take the lines.
    pub(super) fn fold_audit_into(&self, copy: &mut Connection) -> Result<()> {
        let (folder, transaction) = (self.audit_folder(), copy.transaction()?);
        for name in liveness::names_in(&folder).into_iter().collect::<BTreeSet<_>>() {
            File::open(folder.join(&name)).map_or(Ok(()), |file| fold_file(&transaction, &name, file))?;
        }
        Ok(transaction.commit()?)
    }

    /// Lets go of this process's file, and folds it in.
    pub(super) fn close_audit(&self) -> Result<()> {
        if self.audit_writer.lock().file.take().is_some() { self.import_audit_files() } else { Ok(()) }
    }

    /// Moves every whole line into the database, once. Readers of the log do this first.
    pub fn import_audit_files(&self) -> Result<()> {
        let folder = self.audit_folder();
        let folded = self.read(|db| offsets(db))?;
        let needs_folding = |name: &String| {
            File::open(folder.join(name)).is_ok_and(|file| {
                file.metadata().is_ok_and(|about| Some(&(about.len() as i64)) != folded.get(name))
                    || liveness::is_abandoned(&file)
            })
        };
        let mut names: Vec<_> = liveness::names_in(&folder).into_iter().filter(needs_folding).collect();
        names.sort();
        for name in names {
            let path = folder.join(&name);
            let finished = self.write(|db| {
                for gone in offsets(db)?.keys().filter(|name| !folder.join(name).exists()) {
                    db.execute_cached("DELETE FROM audit_files WHERE name = ?", [gone])?;
                }
                let Ok(file) = File::open(&path) else { return Ok(false) };
                let finished = liveness::is_abandoned(&file);
                fold_file(db, &name, file).map(|()| finished)
            })?;
            if finished {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn offsets(db: &Connection) -> Result<HashMap<String, i64>> {
    Ok(db
        .query_all("SELECT name, folded FROM audit_files", [], |row| Ok((row.get(0)?, row.get(1)?)))?
        .into_iter()
        .collect())
}

fn fold_file(db: &Connection, name: &str, mut file: File) -> Result<()> {
    let reading = || "cannot read the audit log";
    let mut folded: i64 = db.query_scalar("SELECT folded FROM audit_files WHERE name = ?", [name])?.unwrap_or(0);
    let end = file.metadata().context(reading)?.len() as i64;
    file.seek(SeekFrom::Start(folded as u64)).context(reading)?;
    let (mut lines, mut line) = (BufReader::with_capacity(64 << 10, file), Vec::new());
    while folded < end && lines.read_until(b'\n', &mut line).context(reading)? > 0 && line.ends_with(b"\n") {
        match serde_json::from_slice(&line) {
            Ok(row) => audit::insert(db, &row)?,
            Err(error) => tracing::warn!("a damaged line of the audit file {name} was left out: {error}"),
        }
        folded += line.len() as i64;
        line.clear();
    }
    db.execute_cached("INSERT OR REPLACE INTO audit_files VALUES (?, ?)", (name, folded)).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Caller;
    use crate::store::AuditFilter;

    #[test]
    fn a_failed_write_fails_every_row_of_its_batch_and_no_later_one() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let row = |tool| AuditRow::new(&Caller::new("ana", "api"), tool);
        fs::write(store.audit_folder(), "a file where the folder should be").unwrap();

        let batches = ["first", "second"].map(|tool| store.queue_audit_row(&row(tool)).unwrap());
        let first_error = store.write_audit_batch(&batches[0]).unwrap_err();
        fs::remove_file(store.audit_folder()).unwrap();
        assert_eq!(store.write_audit_batch(&batches[1]), Err(first_error));

        store.record(&row("third")).unwrap();
        let recorded = store.audit(&AuditFilter::default(), 10).unwrap();
        assert_eq!(recorded.iter().map(|row| &row.tool).collect::<Vec<_>>(), ["third"]);
    }
}
