//! Connections to the database, and transactions on them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use rusqlite::TransactionBehavior;

use super::sql::Connection;
use super::sqlite::BUSY_TIMEOUT;
use super::{Store, migrations};
use crate::domain::Layout;
use crate::error::{Error, Result};
use crate::process::blocking;

pub(super) const DATABASE_FILE: &str = "hub.db";
const MAX_IDLE_CONNECTIONS: usize = 4;

/// Tells a file from another that later takes its path.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileId {
    device: u64,
    inode: u64,
}

impl Store {
    pub(super) fn database_path(&self) -> PathBuf {
        self.folder.join(DATABASE_FILE)
    }

    pub(super) fn current_database_id(&self) -> Option<FileId> {
        let metadata = fs::metadata(self.database_path()).ok()?;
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

    /// Opens a new connection, and migrates the database if necessary.
    pub(super) fn connect(&self) -> Result<rusqlite::Connection> {
        let mut db = rusqlite::Connection::open(self.database_path())?;
        db.busy_timeout(BUSY_TIMEOUT)?;
        db.set_prepared_statement_cache_capacity(64);
        // A negative size is in KB. It is small because most work is at the ends of tables, and the system caches
        // the file too.
        db.pragma_update(None, "cache_size", -256)?;
        db.pragma_update(None, "temp_store", "MEMORY")?;
        db.pragma_update(None, "synchronous", "NORMAL")?;
        if migrations::is_outdated(&db)? {
            migrations::migrate(&mut db)?;
        }
        if let Some(id) = self.current_database_id() {
            // Only the first connection sets it.
            _ = self.database_id.set(id);
        }
        Ok(db)
    }

    /// Runs `work` outside any transaction.
    pub(super) fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.with_connection(|db| work(db))
    }

    /// Runs `work` on a pooled connection. If it fails, the connection is closed.
    pub(super) fn with_connection<T>(&self, work: impl FnOnce(&mut rusqlite::Connection) -> Result<T>) -> Result<T> {
        self.check_not_lost()?;
        let pooled = self.idle_connections.lock().pop();
        let mut db = match pooled {
            Some(db) => db,
            None => self.connect()?,
        };
        let result = work(&mut db);
        let mut idle = self.idle_connections.lock();
        if result.is_ok() && idle.len() < MAX_IDLE_CONNECTIONS && !self.is_closed.load(Ordering::Relaxed) {
            idle.push(db);
        }
        result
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
        blocking(|| {
            let Some(_write_guard) = self.write_lock.try_lock_for(BUSY_TIMEOUT * 2) else {
                return Err(Error::failed("the hub's database cannot be used: it is locked"));
            };
            self.with_connection(|db| {
                if synced {
                    db.pragma_update(None, "synchronous", "FULL")?;
                }
                // `Immediate` takes the write lock first, so no other process can change what `work` has read.
                let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
                let result = work(&*transaction)?;
                crash_point();
                transaction.commit()?;
                crash_point();
                if synced {
                    db.pragma_update(None, "synchronous", "NORMAL")?;
                }
                Ok(result)
            })
        })
    }
}

/// In a debug build, `HUBRUN_CRASH_AT=N` kills the process at the Nth call of this. The tests use it to show that a
/// run survives a crash on either side of every write.
fn crash_point() {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::AtomicU32;
        static POINTS_REACHED: AtomicU32 = AtomicU32::new(0);

        let Ok(crash_at) = std::env::var("HUBRUN_CRASH_AT") else { return };
        let this_point = POINTS_REACHED.fetch_add(1, Ordering::Relaxed) + 1;
        if crash_at.parse() == Ok(this_point) {
            _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
        }
    }
}
