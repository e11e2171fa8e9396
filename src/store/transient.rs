//! Transient values: what one request leaves for a later one, which another replica may get.
//!
//! On PostgreSQL they are encrypted. On SQLite they stay in the server's memory.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

use super::Store;
use crate::clock::{self, Millis};
use crate::error::Result;
use crate::value::{Value, digest};

#[derive(Default)]
pub(super) struct TransientValues(Mutex<HashMap<String, (Millis, Value)>>);

impl Store {
    pub fn set_transient(&self, key: &str, value: Value, lifetime: Duration) -> Result<()> {
        let (now, expires) = (clock::now(), clock::from_now(lifetime));
        if !self.is_shared() {
            let mut values = self.transient.0.lock();
            values.retain(|_, (expires, _)| *expires > now);
            values.insert(key.to_owned(), (expires, value));
            return Ok(());
        }
        let sealed = self.key.encrypt_json(&value)?;
        let upsert =
            "INSERT INTO transient VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE SET expires = ?2, sealed = ?3";
        self.write(|db| {
            db.execute("DELETE FROM transient WHERE expires < ?", [now])?;
            db.execute(upsert, (digest([key]), expires, &sealed)).map(drop)
        })
    }

    pub fn transient(&self, key: &str) -> Result<Option<Value>> {
        if !self.is_shared() {
            return Ok(self.transient.0.lock().get(key).cloned().and_then(unless_expired));
        }
        self.query_transient("SELECT sealed FROM transient WHERE key = ? AND expires > ?", key)
    }

    /// Removes the value and returns it. Only one caller gets it.
    pub fn take_transient(&self, key: &str) -> Result<Option<Value>> {
        if !self.is_shared() {
            return Ok(self.transient.0.lock().remove(key).and_then(unless_expired));
        }
        self.query_transient("DELETE FROM transient WHERE key = ? AND expires > ? RETURNING sealed", key)
    }

    fn query_transient(&self, query: &str, key: &str) -> Result<Option<Value>> {
        let sealed = self.read(|db| db.query_scalar::<Vec<u8>>(query, (digest([key]), clock::now())))?;
        sealed.map(|sealed| self.key.decrypt_json(&sealed)).transpose()
    }
}

fn unless_expired((expires, value): (Millis, Value)) -> Option<Value> {
    (expires > clock::now()).then_some(value)
}
