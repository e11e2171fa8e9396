//! How a value that may contain a secret is stored: masked, with the original sealed (encrypted) beside it.

use super::Store;
use super::sql::{Connection, Row, json_column};
use crate::error::{Context, Result};
use crate::secrets::Mask;
use crate::value::{Value, json};

/// A value as it is stored. Displaying it needs no key, since only the masked form is displayed.
#[derive(Clone, Debug, Default)]
pub struct StoredValue {
    pub masked: Value,
    /// The encrypted original, if it differs from `masked`.
    pub(super) sealed: Option<Vec<u8>>,
}

impl StoredValue {
    pub(super) fn read(row: &Row, masked_column: &str, sealed_column: &str) -> Result<Self> {
        Ok(Self { masked: json_column(row, masked_column)?, sealed: row.get(sealed_column)? })
    }
}

impl Store {
    pub fn encrypt_value(&self, value: &Value, mask: &Mask) -> Result<StoredValue> {
        self.encrypt_value_as(value, mask.value(value.clone()), mask)
    }

    /// Prepares `value` for storing, with `masked` as its visible form.
    pub fn encrypt_value_as(&self, value: &Value, masked: Value, mask: &Mask) -> Result<StoredValue> {
        let sealed = if masked == *value { None } else { Some(self.read(|db| self.encrypt(db, value, mask))?) };
        Ok(StoredValue { masked, sealed })
    }

    /// Encrypts a value together with the list of its secrets, so that whoever opens it can mask them too.
    pub(super) fn encrypt(&self, db: &Connection, value: &Value, mask: &Mask) -> Result<Vec<u8>> {
        let key = self.key_for_writing(db)?;
        let plaintext = json!([value, mask.secrets_in(&value.to_string())]).to_string();
        key.encrypt(plaintext.as_bytes())
    }

    /// Returns the original value, and adds its secrets to `mask`.
    pub fn decrypt_value(&self, stored: &StoredValue, mask: &Mask) -> Result<Value> {
        let Some(sealed) = &stored.sealed else { return Ok(stored.masked.clone()) };
        let plaintext = self.key.decrypt(sealed)?;
        let (value, secrets) = serde_json::from_slice(&plaintext).context(|| "a stored value is damaged")?;
        mask.add_secrets(secrets);
        Ok(value)
    }
}
