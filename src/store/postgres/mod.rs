//! PostgreSQL, which any number of replicas share.
//!
//! - [`Postgres`] is the entry point, and [`DatabaseUrl`] says where it connects.
//! - `pool` has the connections, and `session` runs the store's statements on one. Neither keeps any state on the
//!   server between transactions, so both work through pgbouncer.
//! - `audit_writer` and `journal_writer` commit the most frequent writes in groups.
//! - `monitor` finds out when the database is away, and when it is back.

mod audit_writer;
mod errors;
mod journal_writer;
mod lock_row;
mod migrations;
mod monitor;
mod pool;
mod session;
mod tls;
mod url;
mod values;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

pub use audit_writer::AuditReceipt;
pub use lock_row::LockRow;
pub use session::Session;
pub use url::DatabaseUrl;

use super::sql::Connection;
use super::wake_ups::{Topic, WakeUps};
use crate::error::Result;
use crate::process::blocking;
use audit_writer::AuditWriter;
use journal_writer::JournalWriter;
use monitor::Monitor;
use pool::{Pool, RUNTIME};

pub struct Postgres {
    pub audit: AuditWriter,
    pub journal: JournalWriter,
    url: DatabaseUrl,
    pool: Arc<Pool>,
    wake_ups: Arc<WakeUps>,
    /// It starts once the database has been prepared.
    monitor: OnceLock<AbortOnDropHandle<()>>,
}

impl Postgres {
    /// This does not connect yet.
    pub fn new(url: DatabaseUrl, wake_ups: Arc<WakeUps>) -> Self {
        let pool = Arc::new(Pool::new(&url));
        let (audit, journal) = (AuditWriter::spawn(pool.clone()), JournalWriter::spawn(pool.clone()));
        Self { audit, journal, url, pool, wake_ups, monitor: OnceLock::new() }
    }

    pub fn address(&self) -> String {
        self.url.address()
    }

    /// Connects and migrates, unless that has been done. If `check` fails, the database is left as it was.
    pub fn prepare(&self, check: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        if self.monitor.get().is_some() {
            return Ok(());
        }
        blocking(|| {
            let explain = |failure: errors::Failure| failure.to_connect_error(&self.address());
            let session = Session::open(&self.pool).map_err(explain)?;
            migrations::migrate(&session, check).map_err(|error| session.last_failure().map_or(error, explain))?;
            let sent = Instant::now();
            let status = session.query(monitor::STATUS_QUERY, &[])?;
            status.rows.iter().try_for_each(|row| monitor::check_status(row, sent)).map_err(explain)
        })?;
        let monitor = Monitor { url: self.url.clone(), pool: self.pool.clone(), wake_ups: self.wake_ups.clone() };
        self.monitor.get_or_init(|| AbortOnDropHandle::new(RUNTIME.spawn(monitor.run())));
        Ok(())
    }

    pub fn with_session<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        blocking(|| work(&Session::open(&self.pool)?))
    }

    pub fn write_bulk<T>(&self, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        let begin = "BEGIN ISOLATION LEVEL READ COMMITTED";
        self.with_session(|session| session.retry_after_deadlock(|| session.transact_bulk(begin, || work(session))))
    }

    pub fn check_available(&self) -> Result<()> {
        Ok(self.pool.check_available()?)
    }

    pub fn had_outage_since(&self, time: Instant) -> bool {
        self.pool.had_outage_since(time)
    }

    /// Keeps a lock that `holder` has just taken.
    pub fn keep_lock(&self, name: &str, holder: &str, lease: Duration) -> LockRow {
        LockRow::spawn(self.pool.clone(), name, holder, lease)
    }

    /// Wakes the other replicas. This follows the commit, because transactions that notify commit one at a time.
    pub fn notify(&self, topic: Topic) {
        _ = self
            .with_session(|session| session.run_script(&format!("NOTIFY {}, '{}'", monitor::CHANNEL, topic.as_str())));
    }

    pub fn close(&self) -> Result<()> {
        let flushed = wait(self.audit.flush().committed());
        if let Some(monitor) = self.monitor.get() {
            monitor.abort();
        }
        self.pool.close();
        flushed.map_err(|error| error.about("the newest audit rows are lost"))
    }
}

/// Blocks until `future` is ready, from any thread.
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    blocking(|| pool::wait(future))
}
