//! Detecting a corrupt database.

use rusqlite::{Connection, ErrorCode};

use super::Store;
use crate::error::{Error, Result};

impl Store {
    /// Checks that the database is intact, and that the key is the one that its secrets were stored with.
    pub fn check_integrity(&self) -> Result<()> {
        self.with_connection(|db| check_not_corrupt(db))
            .map_err(|error| error.hint("`hubrun restore FILE` replaces it with a backup"))?;
        self.read(|db| self.check_key(db))?;
        Ok(())
    }
}

/// Returns SQLite's description of the first corruption that it finds.
pub(super) fn find_corruption(db: &Connection) -> rusqlite::Result<Option<String>> {
    match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
        Ok(report) if report == "ok" => Ok(None),
        Ok(report) => Ok(Some(report)),
        Err(error) => match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Ok(Some(error.to_string())),
            _ => Err(error),
        },
    }
}

pub(super) fn check_not_corrupt(db: &Connection) -> Result<()> {
    match find_corruption(db)? {
        Some(corruption) => Err(Error::failed(format!("the database is damaged: {corruption}"))),
        None => Ok(()),
    }
}
