//! The hub's OAuth tokens, by server. They are always encrypted.

use std::fs::File;

use super::{Kept, Statements, Store};
use crate::error::{Context, Result};
use crate::secrets::Mask;
use crate::value::{Value, digest};

impl Store {
    pub fn keep_sign_in(&self, url: &str, sign_in: &Value) -> Result<()> {
        let kept = self.keep_as(sign_in, Value::Null, &Mask::default())?;
        self.write_synced(|db| {
            db.change("INSERT OR REPLACE INTO sign_ins VALUES (?, ?)", (digest([url]), &kept.sealed)).map(drop)
        })
    }

    pub fn sign_in(&self, url: &str) -> Result<Option<Value>> {
        let sealed = self.read(|db| db.scalar("SELECT sealed FROM sign_ins WHERE server = ?", [digest([url])]))?;
        sealed.map(|sealed| self.recall(&Kept { shown: Value::Null, sealed }, &Mask::default())).transpose()
    }

    /// Blocks until no other process is refreshing a token. The turn lasts until the file is dropped.
    pub fn lock_sign_ins(&self) -> Result<File> {
        let file = File::create(self.folder.join("sign-ins.lock"));
        file.and_then(|file| file.lock().map(|()| file)).context(|| "cannot lock the hub's sign-ins")
    }
}
