//! How a value that may contain a secret is stored: masked, with the original sealed (encrypted) beside it.

use super::Store;
use super::sql::{Connection, Row, json_column};
use crate::error::{Context, Result};
use crate::secrets::{Mask, StoredSecrets};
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

    /// Like `encrypt_value`. Whoever opens it also learns to mask `secrets`, even those that it does not contain.
    pub fn encrypt_value_with(&self, value: &Value, mask: &Mask, secrets: &[String]) -> Result<StoredValue> {
        if secrets.is_empty() {
            return self.encrypt_value(value, mask);
        }
        let mut all_secrets = mask.secrets_in(&value.to_string());
        all_secrets.add_runtime_secrets(secrets);
        let sealed = self.read(|db| self.seal(db, value, &all_secrets))?;
        Ok(StoredValue { masked: mask.value(value.clone()), sealed: Some(sealed) })
    }

    /// Encrypts a value together with the list of its secrets, so that whoever opens it can mask them too.
    pub(super) fn encrypt(&self, db: &Connection, value: &Value, mask: &Mask) -> Result<Vec<u8>> {
        self.seal(db, value, &mask.secrets_in(&value.to_string()))
    }

    fn seal(&self, db: &Connection, value: &Value, secrets: &StoredSecrets) -> Result<Vec<u8>> {
        self.key_for_writing(db)?.encrypt(json!([value, secrets]).to_string().as_bytes())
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
