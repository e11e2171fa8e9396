//! Writing the audit log: a row for every call, grant, token and decision.

use super::database::Database;
use super::postgres::{self, AuditReceipt};
use super::sql::{Connection, Dialect, Params, SqlValue};
use super::sqlite::{AuditBatch, Sqlite};
use super::{AuditRow, Store};
use crate::clock::{self, Millis};
use crate::error::Result;

/// Adds a row in a transaction that changes something else too.
pub(super) fn insert(db: &Connection, row: &AuditRow) -> Result<()> {
    if db.dialect() == Dialect::Postgres {
        return db
            .execute("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row.params())
            .map(drop);
    }
    // SQLite's audit files come through here too, and a guarded call's last row replaces its first.
    let insert = "INSERT OR IGNORE INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let replace = "INSERT OR REPLACE INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    // REPLACE makes SQLite copy each page that it touches to a statement journal, so it is used only when needed.
    if db.execute(insert, row.params())? == 0 {
        db.execute(replace, row.params())?;
    }
    Ok(())
}

/// A row that shares one write with the others that are queued at the same time.
pub enum QueuedAuditRow<'a> {
    File(&'a Sqlite, AuditBatch),
    Postgres(AuditReceipt),
}

impl QueuedAuditRow<'_> {
    /// Returns once the row is recorded.
    pub async fn write(self) -> Result<()> {
        match self {
            Self::Postgres(receipt) => receipt.committed().await,
            file => file.write_without_waiting(),
        }
    }

    pub fn write_without_waiting(self) -> Result<()> {
        match self {
            Self::File(sqlite, batch) => sqlite.write_audit_batch(&batch),
            Self::Postgres(_) => Ok(()),
        }
    }
}

impl Store {
    pub fn record(&self, row: &AuditRow) -> Result<()> {
        match self.queue_audit_row(row)? {
            QueuedAuditRow::Postgres(receipt) => postgres::wait(receipt.committed()),
            file => file.write_without_waiting(),
        }
    }

    pub fn queue_audit_row(&self, row: &AuditRow) -> Result<QueuedAuditRow<'_>> {
        Ok(match self.prepared_database()? {
            Database::Sqlite(sqlite) => QueuedAuditRow::File(sqlite, sqlite.queue_audit_row(row)?),
            Database::Postgres(postgres) => {
                let values = row.params().values()?.into_iter().map(SqlValue::into_owned).collect();
                QueuedAuditRow::Postgres(postgres.audit.queue(row.id.clone(), values))
            }
        })
    }

    /// Writes the row straight to the database, which proves that the database can be written.
    pub fn record_in_database(&self, row: &AuditRow) -> Result<()> {
        match &self.database {
            Database::Sqlite(_) => self.write(|db| insert(db, row)),
            Database::Postgres(_) => self.record(row),
        }
    }

    pub fn import_audit_files(&self) -> Result<()> {
        self.sqlite().map_or(Ok(()), Sqlite::import_audit_files)
    }

    /// Deletes the rows from before `time`, in batches so that other writers are not blocked for long.
    pub fn prune_audit(&self, time: Millis) -> Result<()> {
        let delete_batch = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id < ? LIMIT 5000)";
        loop {
            let deleted = self.write(|db| db.execute(delete_batch, [clock::first_id_at(time)]))?;
            if deleted == 0 {
                return Ok(());
            }
        }
    }
}
