//! Makes sure that everything in the database is encrypted with the same key.
//!
//! The one row of `key_check` is sealed with that key. It contains the MAC keys that the hub had before, since a MAC
//! cannot be moved to a new key.

use super::Store;
use super::sql::Connection;
use crate::error::Result;
use crate::secrets::{EncryptionKey, MacKey};

const TABLES_WITH_SEALED_COLUMN: [&str; 5] = ["sign_ins", "servers", "kept_values", "runs", "steps"];

/// Returns whether `key` is the hub's.
pub(super) fn is_recorded(db: &Connection, key: &EncryptionKey) -> Result<bool> {
    Ok(sealed_row(db)?.flatten().is_some_and(|sealed| key.decrypt(&sealed).is_ok()))
}

fn sealed_row(db: &Connection) -> Result<Option<Option<Vec<u8>>>> {
    db.query_scalar("SELECT sealed FROM key_check", ())
}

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
        match sealed_row(db)? {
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

    /// Returns the MAC under which to store a hash that could be guessed.
    pub(super) fn mac(&self, db: &Connection, hash: &str) -> Result<String> {
        Ok(self.key_for_writing(db)?.mac_key()?.mac(hash))
    }

    /// Returns the other forms in which `hash` may be stored: as it is, which format 1 did, and under each earlier key.
    pub(super) fn earlier_forms(&self, db: &Connection, hash: &str) -> Result<Vec<String>> {
        let macs = self.earlier_mac_keys(db)?.into_iter().map(|key| key.mac(hash));
        Ok(macs.chain([hash.to_owned()]).collect())
    }

    fn earlier_mac_keys(&self, db: &Connection) -> Result<Vec<MacKey>> {
        let Some(sealed) = sealed_row(db)?.flatten() else { return Ok(Vec::new()) };
        Ok(self.key.decrypt(&sealed)?.as_chunks().0.iter().copied().map(MacKey).collect())
    }

    /// Makes `new_key` the hub's key in place of this process's.
    pub(super) fn replace_recorded_key(&self, db: &Connection, new_key: &EncryptionKey) -> Result<()> {
        let mut mac_keys = self.earlier_mac_keys(db)?;
        if self.check_key(db)? {
            mac_keys.push(self.key.mac_key()?);
        }
        let sealed = new_key.encrypt(&mac_keys.iter().flat_map(|key| key.0).collect::<Vec<_>>())?;
        db.execute("INSERT INTO key_check VALUES (1, ?1) ON CONFLICT (id) DO UPDATE SET sealed = ?1", [sealed])
            .map(drop)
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
