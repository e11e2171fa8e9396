//! The database's format version, and the migrations that bring an older database up to date.

use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::BUSY_TIMEOUT;
use crate::error::Result;
use crate::store::format;

/// The format version is the number of these that have been applied. A released migration is never edited.
const MIGRATIONS: [&str; format::VERSION] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];
const BUSY_RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// Fails if the database is from a newer hubrun.
pub fn format_version(db: &Connection) -> Result<usize> {
    format::check_readable(db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

pub fn is_outdated(db: &Connection) -> Result<bool> {
    Ok(format_version(db)? < MIGRATIONS.len())
}

/// Applies the missing migrations in one transaction.
pub fn migrate(db: &mut Connection) -> Result<()> {
    enable_write_ahead_log(db)?;
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let applied = format_version(&transaction)?;
    for migration in &MIGRATIONS[applied..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}

/// This retries because changing the journal mode does not wait for a lock, and processes may start together.
fn enable_write_ahead_log(db: &Connection) -> Result<()> {
    let started = Instant::now();
    while let Err(error) = db.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || started.elapsed() > BUSY_TIMEOUT {
            return Err(error.into());
        }
        std::thread::sleep(BUSY_RETRY_INTERVAL);
    }
    Ok(())
}
