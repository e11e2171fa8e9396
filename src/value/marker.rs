//! Marker objects, which represent what JSON has no type for. A marker is recognized by a reserved key.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Value, json};
use crate::error::{Error, Result};

/// Bytes that are not UTF-8, in base64.
pub const BYTES: &str = "hubrun:bytes";
/// A list of MCP content blocks.
pub const CONTENT: &str = "hubrun:content";
/// A script's function.
pub const FUNCTION: &str = "hubrun:function";
/// A `t` type.
pub const TYPE: &str = "hubrun:type";

/// Returns the content of `value`, if it is an object whose only key is `marker`.
pub fn marked<'a>(value: &'a Value, marker: &str) -> Option<&'a Value> {
    match value {
        Value::Object(fields) if fields.len() == 1 => fields.get(marker),
        _ => None,
    }
}

/// Returns a string if the bytes are UTF-8, and otherwise a marker that scripts see as a Lua string or a Rhai blob.
pub fn from_bytes(bytes: Vec<u8>) -> Value {
    match String::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(error) => json!({ BYTES: BASE64_STANDARD.encode(error.as_bytes()) }),
    }
}

/// Returns the bytes of a [`BYTES`] marker.
pub fn marked_bytes(value: &Value) -> Option<Vec<u8>> {
    let encoded = marked(value, BYTES)?.as_str()?;
    BASE64_STANDARD.decode(encoded).ok()
}

/// Fails if `value` contains bytes that are not UTF-8, which would be written as their marker.
pub fn ensure_no_bytes(value: &Value) -> Result<()> {
    match value {
        _ if marked(value, BYTES).is_some() => {
            Err(Error::failed("a string is not UTF-8").hint("convert it with `text.decode`, or with `base64.encode`"))
        }
        Value::Array(items) => items.iter().try_for_each(ensure_no_bytes),
        Value::Object(fields) => fields.values().try_for_each(ensure_no_bytes),
        _ => Ok(()),
    }
}
