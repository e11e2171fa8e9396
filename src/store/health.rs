//! Whether the database can be used, and waiting for it when it is away.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::database::Database;
use super::sqlite::{DATABASE_FILE, Sqlite};
use super::{Store, postgres};
use crate::domain::Layout;
use crate::error::{ErrorKind, Result};

const MAX_OUTAGE_WAIT: Duration = Duration::from_secs(60);
const OUTAGE_RETRY_DELAY: Duration = Duration::from_millis(100);

impl Store {
    /// Returns the database's file or address.
    pub fn location(&self) -> String {
        match &self.database {
            Database::Sqlite(_) => format!("{}/{DATABASE_FILE}", Layout::STATE_FOLDER),
            Database::Postgres(postgres) => postgres.address(),
        }
    }

    /// Fails if it is known that a call could not be recorded. It does no I/O.
    pub fn check_available(&self) -> Result<()> {
        match &self.database {
            Database::Sqlite(sqlite) => sqlite.check_not_lost(),
            Database::Postgres(postgres) => postgres.check_available(),
        }
    }

    pub fn detect_state_loss(&self) -> Result<()> {
        self.sqlite().map_or(Ok(()), Sqlite::detect_state_loss)
    }

    /// Checks the state on this machine. An outage of PostgreSQL does not count, since a restart would not help.
    pub fn check_health(&self) -> Result<()> {
        self.sqlite().map_or(Ok(()), Sqlite::check_health)
    }

    /// Checks that a call could be recorded now.
    pub fn check_ready(&self) -> Result<()> {
        match &self.database {
            Database::Sqlite(sqlite) => sqlite.check_health(),
            Database::Postgres(_) => {
                self.read(|db| db.execute("INSERT INTO audit SELECT * FROM audit WHERE false", ())).map(drop)
            }
        }
    }

    /// Checks that the database is intact, and that the key is the one that its secrets were stored with.
    pub fn check_integrity(&self) -> Result<()> {
        self.sqlite().map_or(Ok(()), Sqlite::check_integrity)?;
        self.read(|db| self.check_key(db)).map(drop)
    }

    /// Returns whether PostgreSQL has been away at any moment since `time`.
    pub fn had_outage_since(&self, time: Instant) -> bool {
        self.postgres().is_some_and(|postgres| postgres.had_outage_since(time))
    }

    /// From now on, nothing waits for an outage to end.
    pub fn stop_waiting(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    /// Repeats a write until an outage has ended. It must do no harm if an attempt that seemed to fail was committed.
    pub(super) fn retry_during_outage<T>(&self, write: impl Fn() -> Result<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            let attempted = Instant::now();
            let result = write();
            let is_outage = result
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::Failed && self.had_outage_since(attempted));
            if !is_outage || self.is_stopping.load(Ordering::Relaxed) || began.elapsed() > MAX_OUTAGE_WAIT {
                return result;
            }
            postgres::wait(async { tokio::time::sleep(OUTAGE_RETRY_DELAY).await });
        }
    }
}
