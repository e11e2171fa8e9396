//! Credentials: OAuth tokens, and the logins of the browser's profiles. They are always encrypted.

use super::{Lock, Store, StoredValue};
use crate::error::Result;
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

    /// Waits until no other process is refreshing this token.
    pub async fn lock_credentials(&self, key: &str) -> Result<Lock> {
        self.lock(&format!("credentials {}", digest([key]))).await
    }
}
