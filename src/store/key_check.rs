//! Makes sure that everything in the database is encrypted with the same key.

use super::Store;
use super::sql::Connection;
use crate::error::Result;
use crate::secrets::EncryptionKey;

const TABLES_WITH_SEALED_COLUMN: [&str; 5] = ["sign_ins", "servers", "kept_values", "runs", "steps"];

impl Store {
    /// The first key that is used for writing becomes the hub's key, and any other is refused.
    pub(super) fn key_for_writing(&self, db: &Connection) -> Result<&EncryptionKey> {
        let is_recorded = self.check_key(db)?;
        if !is_recorded {
            let claim = "INSERT INTO key_check VALUES (1, ?1)
                         ON CONFLICT (id) DO UPDATE SET sealed = coalesce(key_check.sealed, ?1)";
            db.execute(claim, [self.key.encrypt(b"")?])?;
            // Another process may have been first.
            self.check_key(db)?;
        }
        Ok(&self.key)
    }

    /// Fails if the hub has a different key from this process. Returns whether the hub's key is recorded.
    pub(super) fn check_key(&self, db: &Connection) -> Result<bool> {
        match db.query_scalar::<Option<Vec<u8>>>("SELECT sealed FROM key_check", ())? {
            Some(Some(sealed)) => {
                self.key.decrypt(&sealed)?;
                Ok(true)
            }
            Some(None) => Ok(false),
            None => {
                self.check_key_against_samples(db)?;
                Ok(false)
            }
        }
    }

    /// Format 1 did not record its key, so the key is tried on some encrypted values. It fails only if it opens none.
    fn check_key_against_samples(&self, db: &Connection) -> Result<()> {
        let selects =
            TABLES_WITH_SEALED_COLUMN.map(|table| format!("SELECT sealed FROM {table} WHERE sealed IS NOT NULL"));
        let query = format!("{} LIMIT 20", selects.join(" UNION ALL "));
        let mut last_error = None;
        for sample in db.query_all(&query, (), |row| row.get::<Vec<u8>>(0))? {
            match self.key.decrypt(&sample) {
                Ok(_) => return Ok(()),
                Err(error) => last_error = Some(error),
            }
        }
        last_error.map_or(Ok(()), Err)
    }
}
