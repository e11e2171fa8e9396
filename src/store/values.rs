//! The key-value store behind `ctx.store`.

use serde_json::Number;

use super::leases::check_step_may_write;
use super::sql::{Connection, Json, LockMode, params};
use super::{Store, StoredValue};
use crate::clock::{self, Millis};
use crate::domain::RequestContext;
use crate::error::{Error, Result};
use crate::secrets::Mask;
use crate::value::{self, ByteSize, Value};

const MAX_KEY_SIZE: ByteSize = ByteSize(64 << 10);

impl Store {
    /// Returns null if the key is not set.
    pub fn value(&self, key: &str, mask: &Mask) -> Result<Value> {
        self.read(|db| Ok(self.load_value(db, key, mask)?.0))
    }

    /// Setting null deletes the key.
    pub fn set_value(&self, key: &str, value: &Value, expires: Option<Millis>, context: &RequestContext) -> Result<()> {
        let mask = &context.mask;
        if !value.is_null() {
            validate_key(key, mask)?;
        }
        let stored = self.encrypt_value(value, mask)?;
        self.write(|db| {
            check_step_may_write(db, context)?;
            db.lock("value", key, LockMode::Exclusive)?;
            // A process with the wrong encryption key must not replace a value that it cannot read.
            let is_sealed = db.query_scalar("SELECT sealed IS NOT NULL FROM kept_values WHERE key = ?", [key])?;
            if is_sealed == Some(true) {
                self.check_key(db)?;
            }
            if value.is_null() { delete_value(db, key) } else { save_value(db, key, &stored, expires) }
        })
    }

    /// Adds to a number and returns the sum. A key that is not set counts as 0, and an expiry stays as it is.
    pub fn add_to_value(&self, key: &str, amount: &Number, context: &RequestContext) -> Result<Value> {
        let mask = &context.mask;
        validate_key(key, mask)?;
        self.write(|db| {
            check_step_may_write(db, context)?;
            db.lock("value", key, LockMode::Exclusive)?;
            let (current, expires) = self.load_value(db, key, mask)?;
            let current = if current.is_null() { Value::from(0) } else { current };
            let Some(sum) = checked_add(&current, amount) else {
                return Err(Error::failed(format!("cannot add {amount} to the value stored under \"{key}\"")));
            };
            let masked = mask.value(sum.clone());
            let sealed = if masked == sum { None } else { Some(self.encrypt(db, &sum, mask)?) };
            save_value(db, key, &StoredValue { masked, sealed }, expires)?;
            Ok(sum)
        })
    }

    /// Returns the keys that start with `prefix`, sorted.
    pub fn value_keys(&self, prefix: &str) -> Result<Vec<String>> {
        let query = "SELECT key FROM kept_values WHERE key >= ? AND key < ? AND (expires IS NULL OR expires > ?)
                     ORDER BY key";
        self.read(|db| db.query_all(query, (prefix, format!("{prefix}{}", char::MAX), clock::now()), |row| row.get(0)))
    }

    /// Returns the value and its expiry.
    fn load_value(&self, db: &Connection, key: &str, mask: &Mask) -> Result<(Value, Option<Millis>)> {
        let query = "SELECT * FROM kept_values WHERE key = ? AND (expires IS NULL OR expires > ?)";
        let found = db.query_first(query, (key, clock::now()), |row| {
            Ok((StoredValue::read(row, "value", "sealed")?, row.get("expires")?))
        })?;
        let (stored, expires) = found.unwrap_or_default();
        Ok((self.decrypt_value(&stored, mask)?, expires))
    }
}

fn validate_key(key: &str, mask: &Mask) -> Result<()> {
    if key.len() > MAX_KEY_SIZE.0 {
        return Err(Error::failed(format!("a store key is longer than {MAX_KEY_SIZE}")).hint("use hash.sha256 of it"));
    }
    if mask.text(key) != key {
        return Err(Error::failed("a store key cannot contain a secret")
            .hint("use hash.hmac_sha256 of it, with a key from `ctx.secrets`"));
    }
    Ok(())
}

/// Returns `None` if `current` is not a number, or the sum overflows.
fn checked_add(current: &Value, amount: &Number) -> Option<Value> {
    match (current.as_i64(), amount.as_i64()) {
        (Some(current), Some(amount)) => current.checked_add(amount).map(Value::from),
        _ => value::number(current.as_f64()? + amount.as_f64()?),
    }
}

fn save_value(db: &Connection, key: &str, stored: &StoredValue, expires: Option<Millis>) -> Result<()> {
    let row = params![Json(&stored.masked), stored.sealed, expires, key];
    if db.execute("UPDATE kept_values SET value = ?, sealed = ?, expires = ? WHERE key = ?", row)? == 0 {
        db.execute("INSERT INTO kept_values (value, sealed, expires, key) VALUES (?, ?, ?, ?)", row)?;
    }
    Ok(())
}

fn delete_value(db: &Connection, key: &str) -> Result<()> {
    db.execute("DELETE FROM kept_values WHERE key = ?", [key])?;
    Ok(())
}
