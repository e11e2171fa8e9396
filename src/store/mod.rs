//! All that lasts, in `.hubrun/`. Several processes use it at once, so every claim is made here.

mod approvals;
mod audit;
mod audit_files;
mod backup;
mod credentials;
mod documents;
mod health;
mod key_check;
mod liveness;
mod locks;
mod memories;
mod people;
mod runs;
mod schedules;
mod servers;
mod sql;
mod steps;
mod values;
mod wait;
mod web_sessions;

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

pub use approvals::{Approval, ApprovalOutcome, ApprovalRequest};
pub use audit::{AuditFilter, AuditRow};
pub use audit_files::AuditBatch;
pub use documents::{Document, Documents};
pub use liveness::LivenessLock;
pub use locks::FileLock;
pub use people::{NewToken, Token};
pub use runs::{Lease, NewRun, Run, RunStatus};
pub use servers::{Connections, StoredServer};
pub use steps::{Retry, Step, StepStatus};
pub use values::StoredValue;
pub use wait::{Wait, WaitReason};

use crate::domain::Layout;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::process::blocking;
use crate::secrets::Key;

/// The format's version is how many of these have been applied. A released one is never edited.
const MIGRATIONS: [&str; 2] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];
const FILE: &str = "hub.db";
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
const SPARE_CONNECTIONS: usize = 4;

pub struct Store {
    folder: PathBuf,
    spare: Mutex<Vec<Connection>>,
    /// Once it is set, no connection is kept open for later.
    is_closed: AtomicBool,
    /// Writers of this process queue here, which is quicker and fairer than SQLite's polling.
    writing: Mutex<()>,
    audit_writer: Mutex<audit_files::AuditWriter>,
    presence: OnceLock<LivenessLock>,
    key: Key,
    /// The device and inode of the database that was first opened.
    identity: OnceLock<(u64, u64)>,
    is_lost: AtomicBool,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Error::failed(format!("the hub's database cannot be used: {error}"))
    }
}

impl Store {
    /// Touches nothing on disk yet.
    pub fn new(root: &Path) -> Self {
        let folder = root.join(Layout::STATE_FOLDER);
        Self {
            // The state may be linked in, and outlast the folder that holds the link.
            folder: fs::canonicalize(&folder).unwrap_or(folder),
            spare: Mutex::default(),
            is_closed: AtomicBool::new(false),
            writing: Mutex::default(),
            audit_writer: Mutex::default(),
            presence: OnceLock::new(),
            key: Key::default(),
            identity: OnceLock::new(),
            is_lost: AtomicBool::new(false),
        }
    }

    /// For state that is thrown away, so it leaves the user's key alone.
    pub fn temporary(root: &Path) -> Self {
        Self { key: Key::temporary(), ..Self::new(root) }
    }

    pub fn open(root: &Path) -> Result<Self> {
        let store = Self::new(root);
        store.prepare().map(|()| store)
    }

    /// Makes the folder and the database. One from a newer version is refused; other trouble with it
    /// stops only what needs it.
    pub fn prepare(&self) -> Result<()> {
        let create = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let ignore = self.folder.join(".gitignore");
            if ignore.exists() { Ok(()) } else { fs::write(ignore, "*\n") }
        };
        create().context(|| format!("cannot keep the hub's state in {}", self.folder.display()))?;
        match self.read(|_| Ok(())) {
            Err(error) if error.kind() != ErrorKind::Invalid => tracing::warn!("{error}"),
            result => result?,
        }
        Ok(())
    }

    /// Folds in this process's audit rows and closes the database, so that SQLite removes its write-ahead log.
    /// Dropping the store is not enough: a thread that still refers to it may outlive `main`.
    pub fn close(&self) -> Result<()> {
        let folded = self.close_audit();
        self.is_closed.store(true, Ordering::Relaxed);
        self.spare.lock().clear();
        folded
    }

    fn connect(&self) -> Result<Connection> {
        let mut db = Connection::open(self.folder.join(FILE))?;
        db.busy_timeout(LOCK_PATIENCE)?;
        db.set_prepared_statement_cache_capacity(64);
        // In KB. Work is mostly at the ends of tables, and the system caches the file too.
        db.pragma_update(None, "cache_size", -256)?;
        db.pragma_update(None, "temp_store", "MEMORY")?;
        db.pragma_update(None, "synchronous", "NORMAL")?;
        if version(&db)? < MIGRATIONS.len() {
            migrate(&mut db)?;
        }
        self.note_identity();
        Ok(db)
    }

    fn read<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        self.check_not_lost()?;
        let spare = self.spare.lock().pop();
        let mut db = spare.map_or_else(|| self.connect(), Ok)?;
        let result = work(&mut db);
        let mut spare = self.spare.lock();
        if result.is_ok() && spare.len() < SPARE_CONNECTIONS && !self.is_closed.load(Ordering::Relaxed) {
            spare.push(db);
        }
        result
    }

    /// One transaction. It survives a crash of the process, but the last ones may not survive a power cut.
    fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transact(false, work)
    }

    /// One transaction, on the disk before this returns.
    fn write_synced<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transact(true, work)
    }

    fn transact<T>(&self, synced: bool, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        blocking(|| {
            let busy = || Error::failed("the hub's database cannot be used: it is locked");
            let _turn = self.writing.try_lock_for(LOCK_PATIENCE * 2).ok_or_else(busy)?;
            self.read(|db| {
                if synced {
                    db.pragma_update(None, "synchronous", "FULL")?;
                }
                let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
                let result = work(&transaction)?;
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

/// In a debug build, `HUBRUN_CRASH_AT=N` kills the process at the Nth of these, which is how the tests
/// show that a run survives a crash on either side of every write.
fn crash_point() {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::AtomicU32;
        static PASSED: AtomicU32 = AtomicU32::new(0);
        if std::env::var("HUBRUN_CRASH_AT").is_ok_and(|at| at.parse() == Ok(PASSED.fetch_add(1, Ordering::Relaxed) + 1))
        {
            _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
        }
    }
}

fn version(db: &Connection) -> Result<usize> {
    let version = db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    if version > MIGRATIONS.len() {
        return Err(Error::invalid(format!("the hub's database has format {version}, from a newer hubrun"))
            .hint(format!("this one reads up to format {}; upgrade it", MIGRATIONS.len())));
    }
    Ok(version)
}

fn migrate(db: &mut Connection) -> Result<()> {
    // Changing the journal mode does not wait for a lock by itself, and processes may start together.
    let began = Instant::now();
    while let Err(error) = db.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || began.elapsed() > LOCK_PATIENCE {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in &MIGRATIONS[version(&transaction)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}
