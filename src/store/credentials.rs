//! OAuth tokens, and the logins of the browser's profiles. They are always encrypted.

use std::fs::File;

use super::sql::Statements;
use super::{Store, StoredValue};
use crate::error::{Context, Result};
use crate::secrets::Mask;
use crate::value::{Value, digest};

impl Store {
    pub fn save_credentials(&self, key: &str, sign_in: &Value) -> Result<()> {
        let kept = self.seal_value_as(sign_in, Value::Null, &Mask::default())?;
        self.write_synced(|db| {
            db.execute_cached("INSERT OR REPLACE INTO sign_ins VALUES (?, ?)", (digest([key]), &kept.sealed)).map(drop)
        })
    }

    pub fn credentials(&self, key: &str) -> Result<Option<Value>> {
        let sealed =
            self.read(|db| db.query_scalar("SELECT sealed FROM sign_ins WHERE server = ?", [digest([key])]))?;
        sealed.map(|sealed| self.open_value(&StoredValue { masked: Value::Null, sealed }, &Mask::default())).transpose()
    }

    /// Blocks until no other process is refreshing this token. The turn lasts until the file is dropped.
    pub fn lock_credentials(&self, key: &str) -> Result<File> {
        let file = File::create(self.folder.join(format!("sign-in-{:.8}.lock", digest([key]))));
        file.and_then(|file| file.lock().map(|()| file)).context(|| "cannot lock the hub's sign-ins")
    }
}
