//! Reads and transactions.

use super::Store;
use super::sql::Connection;
use crate::error::Result;

impl Store {
    /// Runs `work` outside any transaction.
    pub(super) fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.sqlite.with_connection(|db| work(db))
    }

    /// Runs `work` in one transaction. It survives a crash of the process, but a power cut may lose the latest ones.
    pub(super) fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transact(false, work)
    }

    /// Runs `work` in one transaction, which is on the disk before this returns.
    pub(super) fn write_synced<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transact(true, work)
    }

    /// Like `write_synced`, but what it deletes or replaces is also overwritten in the file.
    pub(super) fn write_erasing<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.write_synced(|db| {
            db.query_scalar::<bool>("PRAGMA secure_delete = true", ())?;
            let result = work(db)?;
            db.query_scalar::<bool>("PRAGMA secure_delete = false", ())?;
            Ok(result)
        })
    }

    pub(super) fn transact<T>(&self, synced: bool, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.sqlite.transact(synced, work)
    }
}
