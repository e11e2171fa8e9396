//! SQLite, the default database: one file in `.hubrun/`, which the processes of one machine share.
//!
//! [`Sqlite`] has the connections. `audit_files` is its fast way to write the audit log, and `health` finds a database
//! that is lost or corrupt.

mod audit_files;
mod driver;
mod health;
pub mod migrations;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};

pub use audit_files::AuditBatch;
pub use health::check_not_corrupt;

use super::crash_point::crash_point;
use super::sql;
use crate::error::{Error, Result};
use crate::process::blocking;

pub const DATABASE_FILE: &str = "hub.db";
/// How long a statement waits for another connection's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_IDLE_CONNECTIONS: usize = 4;

#[derive(Default)]
pub struct Sqlite {
    folder: PathBuf,
    idle_connections: Mutex<Vec<Connection>>,
    /// Once this is set, connections are closed after use instead of being pooled.
    is_closed: AtomicBool,
    /// The writers of this process queue here, which is quicker and fairer than SQLite's polling.
    write_lock: Mutex<()>,
    audit_writer: Mutex<audit_files::AuditWriter>,
    /// The database file that was first opened.
    file_id: OnceLock<health::FileId>,
    /// Whether that file has since been deleted or replaced.
    is_lost: AtomicBool,
}

impl Sqlite {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(DATABASE_FILE)
    }

    /// Opens a new connection, and migrates the database if necessary.
    pub fn connect(&self) -> Result<Connection> {
        let mut db = Connection::open(self.path())?;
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
        if let Some(id) = self.current_file_id() {
            // Only the first connection sets it.
            _ = self.file_id.set(id);
        }
        Ok(db)
    }

    /// Runs `work` on a pooled connection. If it fails, the connection is closed.
    pub fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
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

    pub fn transact<T>(&self, synced: bool, work: impl FnOnce(&sql::Connection) -> Result<T>) -> Result<T> {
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

    /// This also works after a corrupt database has been moved away.
    pub fn transact_on_new_connection<T>(&self, work: impl FnOnce(&sql::Connection) -> Result<T>) -> Result<T> {
        let mut db = self.connect()?;
        db.pragma_update(None, "synchronous", "FULL")?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let result = work(&*transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// Imports this process's audit file and closes the database, so that SQLite removes its write-ahead log.
    pub fn close(&self) -> Result<()> {
        let import_result = self.close_audit();
        self.is_closed.store(true, Ordering::Relaxed);
        self.idle_connections.lock().clear();
        import_result.map_err(|error| error.about("the newest audit rows stay in their file for now"))
    }
}
