//! Converting values from scripts into Rust types.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

use super::{Value, marked_bytes};
use crate::error::{Error, Result};

/// Deserializes a value. The error names the field, and suggests a similar name for an unknown field or variant.
pub fn decode<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(convert_error)
}

fn convert_error(failure: serde_path_to_error::Error<serde_json::Error>) -> Error {
    let message = failure.inner().to_string();
    let error = Error::invalid(message.replace("a sequence", "a list").replace("type: sequence", "type: list"));
    if message.starts_with("unknown field") || message.starts_with("unknown variant") {
        // serde puts the unknown name in backticks, and then each expected one.
        let mut quoted_names = message.split('`').skip(1).step_by(2);
        let unknown_name = quoted_names.next().unwrap_or_default();
        return error.suggest(unknown_name, quoted_names);
    }
    let path = failure.path().to_string();
    if path == "." { error } else { error.about(format_args!("`{path}`")) }
}

/// A list that also accepts an empty object, because that is what Lua's empty table converts to.
#[derive(Clone, Debug, PartialEq)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Object(fields) if fields.is_empty() => Ok(Self::default()),
            other => serde_json::from_value(other).map(Self).map_err(D::Error::custom),
        }
    }
}

/// A list, or one item that stands for a list of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let list = match Value::deserialize(deserializer)? {
            Value::Array(items) => items,
            Value::Object(fields) if fields.is_empty() => Vec::new(),
            item => vec![item],
        };
        serde_json::from_value(list.into()).map(Self).map_err(D::Error::custom)
    }
}

/// Text or raw bytes.
#[derive(Debug, Default)]
pub struct Bytes(pub Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text.into_bytes())),
            other => marked_bytes(&other).map(Self).ok_or_else(|| D::Error::custom("expected a string")),
        }
    }
}
