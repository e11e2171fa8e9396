//! Credentials: OAuth tokens, and the logins of the browser's profiles. They are always encrypted.

use std::fs::File;

use super::{Store, StoredValue};
use crate::error::{Context, Result};
use crate::secrets::Mask;
use crate::value::{Value, digest};

impl Store {
    pub fn save_credentials(&self, key: &str, credentials: &Value) -> Result<()> {
        let stored = self.encrypt_value_as(credentials, Value::Null, &Mask::default())?;
        let upsert = "INSERT INTO sign_ins VALUES (?1, ?2) ON CONFLICT (server) DO UPDATE SET sealed = ?2";
        self.write_synced(|db| db.execute(upsert, (digest([key]), &stored.sealed)))?;
        Ok(())
    }

    pub fn credentials(&self, key: &str) -> Result<Option<Value>> {
        let query = "SELECT sealed FROM sign_ins WHERE server = ?";
        let Some(sealed) = self.read(|db| db.query_scalar(query, [digest([key])]))? else { return Ok(None) };
        let stored = StoredValue { masked: Value::Null, sealed };
        self.decrypt_value(&stored, &Mask::default()).map(Some)
    }

    /// Blocks until no other process is refreshing this token. The lock lasts until the file is dropped.
    pub fn lock_credentials(&self, key: &str) -> Result<File> {
        let cannot_lock = || "cannot lock the hub's credentials";
        let path = self.folder.join(format!("sign-in-{:.8}.lock", digest([key])));
        let file = File::create(path).context(cannot_lock)?;
        file.lock().context(cannot_lock)?;
        Ok(file)
    }
}
