//! Makes sure that all which is written is under one key.

use rusqlite::Connection;

use super::Store;
use super::sql::Statements;
use crate::error::Result;
use crate::secrets::Key;

impl Store {
    /// The key to write with. The first that is used becomes the hub's, and any other is refused.
    pub(super) fn key_for_writing(&self, db: &Connection) -> Result<&Key> {
        if !self.check_key(db)? {
            let claim = "INSERT INTO key_check VALUES (1, ?1) ON CONFLICT DO UPDATE SET sealed = coalesce(sealed, ?1)";
            db.execute_cached(claim, [self.key.seal(b"")?])?;
            // Another process may have been first.
            self.check_key(db)?;
        }
        Ok(&self.key)
    }

    /// Fails if the hub has another key. Gives whether its key is on record.
    pub(super) fn check_key(&self, db: &Connection) -> Result<bool> {
        match db.query_scalar::<Option<Vec<u8>>>("SELECT sealed FROM key_check", [])? {
            Some(Some(sealed)) => self.key.open(&sealed).map(|_| true),
            Some(None) => Ok(false),
            // Format 1 kept no record, so its values have to show.
            None => {
                let sealed = ["sign_ins", "servers", "kept_values", "runs", "steps"]
                    .map(|table| format!("SELECT sealed FROM {table} WHERE sealed IS NOT NULL"))
                    .join(" UNION ALL ");
                let samples = db.query_all(&format!("{sealed} LIMIT 20"), [], |row| row.get::<_, Vec<u8>>(0))?;
                let opened = samples.iter().map(|sealed| self.key.open(sealed).map(drop));
                opened.reduce(Result::or).unwrap_or(Ok(())).map(|()| false)
            }
        }
    }
}
