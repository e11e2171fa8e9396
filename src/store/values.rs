//! Values that last: `ctx.store`, and the encryption of any stored value that holds a secret.

use rusqlite::{Connection, Row};

use super::Store;
use super::sql::{Json, Statements, json_column};
use crate::error::{Context, Error, Result};
use crate::secrets::Mask;
use crate::value::{self, ByteSize, Value};

const LONGEST_KEY: ByteSize = ByteSize(64 << 10);

/// A value as it is stored. Views need no key, since they show only the masked form.
#[derive(Clone, Debug, Default)]
pub struct StoredValue {
    pub masked: Value,
    pub(super) sealed: Option<Vec<u8>>,
}

impl StoredValue {
    pub(super) fn read(row: &Row, shown: &str, sealed: &str) -> rusqlite::Result<Self> {
        Ok(Self { masked: json_column(row, shown)?, sealed: row.get(sealed)? })
    }
}

impl Store {
    pub fn seal_value(&self, value: &Value, mask: &Mask) -> Result<StoredValue> {
        self.seal_value_as(value, mask.value(value.clone()), mask)
    }

    /// Keeps `value`, of which only `shown` may be seen. Its secrets are sealed with it, so that whoever
    /// recalls it can mask them too.
    pub fn seal_value_as(&self, value: &Value, shown: Value, mask: &Mask) -> Result<StoredValue> {
        let seal = || self.read(|db| self.seal(db, value, mask));
        Ok(StoredValue { sealed: (shown != *value).then(seal).transpose()?, masked: shown })
    }

    fn seal(&self, db: &Connection, value: &Value, mask: &Mask) -> Result<Vec<u8>> {
        self.key_for_writing(db)?
            .seal(value::json!([value, mask.secrets_in(&value.to_string())]).to_string().as_bytes())
    }

    pub fn open_value(&self, kept: &StoredValue, mask: &Mask) -> Result<Value> {
        let Some(sealed) = &kept.sealed else { return Ok(kept.masked.clone()) };
        let (value, secrets) =
            serde_json::from_slice(&self.key.open(sealed)?).context(|| "a stored value is damaged")?;
        mask.add_secrets(secrets);
        Ok(value)
    }

    pub fn value(&self, key: &str, mask: &Mask) -> Result<Value> {
        self.read(|db| self.value_in(db, key, mask))
    }

    /// Null deletes.
    pub fn set_value(&self, key: &str, value: &Value, mask: &Mask) -> Result<()> {
        if !value.is_null() {
            check_key(key, mask)?;
        }
        let kept = self.seal_value(value, mask)?;
        self.write(|db| {
            // What this process cannot read, it does not replace either.
            if db.query_scalar("SELECT sealed IS NOT NULL FROM kept_values WHERE key = ?", [key])? == Some(true) {
                self.check_key(db)?;
            }
            match value {
                Value::Null => db.execute_cached("DELETE FROM kept_values WHERE key = ?", [key]).map(drop),
                _ => put(db, key, &kept),
            }
        })
    }

    /// Adds to a number, counting from 0, and gives the sum.
    pub fn add_to_value(&self, key: &str, amount: &serde_json::Number, mask: &Mask) -> Result<Value> {
        check_key(key, mask)?;
        self.write(|db| {
            let stored = Some(self.value_in(db, key, mask)?).filter(|stored| !stored.is_null()).unwrap_or(0.into());
            let sum = match (stored.as_i64(), amount.as_i64()) {
                (Some(stored), Some(amount)) => stored.checked_add(amount).map(Value::from),
                _ => stored.as_f64().zip(amount.as_f64()).and_then(|(stored, amount)| value::number(stored + amount)),
            };
            let sum = sum
                .ok_or_else(|| Error::failed(format!("cannot add {amount} to what the store holds under \"{key}\"")))?;
            let shown = mask.value(sum.clone());
            let sealed = (shown != sum).then(|| self.seal(db, &sum, mask)).transpose()?;
            put(db, key, &StoredValue { masked: shown, sealed }).map(|()| sum)
        })
    }

    /// In order.
    pub fn value_keys(&self, prefix: &str) -> Result<Vec<String>> {
        let query = "SELECT key FROM kept_values WHERE key >= ?1 AND key < ?1 || char(1114111) ORDER BY key";
        self.read(|db| db.query_all(query, [prefix], |row| row.get(0)))
    }

    fn value_in(&self, db: &Connection, key: &str, mask: &Mask) -> Result<Value> {
        let kept = db.query_first("SELECT * FROM kept_values WHERE key = ?", [key], |row| {
            StoredValue::read(row, "value", "sealed")
        })?;
        self.open_value(&kept.unwrap_or_default(), mask)
    }
}

fn check_key(key: &str, mask: &Mask) -> Result<()> {
    if key.len() > LONGEST_KEY.0 {
        Err(Error::failed(format!("a key of the store is over {LONGEST_KEY}")).hint("use hash.sha256 of it"))
    } else if mask.text(key) != key {
        Err(Error::failed("a key of the store cannot hold a secret")
            .hint("use hash.hmac_sha256 of it, with a key from `ctx.secrets`"))
    } else {
        Ok(())
    }
}

fn put(db: &Connection, key: &str, kept: &StoredValue) -> Result<()> {
    db.execute_cached("INSERT OR REPLACE INTO kept_values VALUES (?, ?, ?)", (key, Json(&kept.masked), &kept.sealed))
        .map(drop)
}
