//! JSON values, as they pass between scripts, the core and callers.
//!
//! - [`Value`] and [`Map`] are serde_json's types. A [`marker`] object represents what JSON cannot, such as bytes.
//! - [`decode`] converts a value into a Rust type. [`List`], [`Bytes`], [`HumanDuration`] and [`ByteSize`] are field
//!   types that accept what scripts and users write.
//! - [`truncate`] and [`escape_control_chars`] prepare text for display, and [`digest`] hashes it.

mod body;
mod deserialize;
mod hash;
pub mod marker;
mod strings;
mod thrown;
mod toml;
mod units;
mod yaml;

use std::borrow::Cow;

pub use serde_json::{Value, json};

use crate::error::Result;

pub use body::{parse_arguments, parse_object, trim_body};
pub use deserialize::{Bytes, List, OneOrMany, decode};
pub use hash::digest;
pub use marker::{ensure_no_bytes, from_bytes, marked, marked_bytes};
pub use strings::{clean_json, escape_control_chars, has_string_literal, normalize_text, spreadsheet_cell, truncate};
pub use thrown::{thrown_error, thrown_text};
pub use toml::{from_toml, parse_toml};
pub use units::{ByteSize, HumanDuration, parse_since};
pub use yaml::parse_yaml;

pub type Map = serde_json::Map<String, Value>;

/// How deep a value may nest. It is below serde_json's limit, so what is written can be read back.
pub const MAX_DEPTH: usize = 100;

/// Returns a string's own text, or any other value's JSON.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// Returns a list's items, or any other value as the only item.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Converts a float to JSON, so that a whole number is written `5` and not `5.0`. Returns `None` for infinity and NaN.
pub fn number(float: f64) -> Option<Value> {
    const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;
    if float.fract() == 0.0 && float.abs() <= MAX_EXACT_INTEGER {
        return Some((float as i64).into());
    }
    serde_json::Number::from_f64(float).map(Value::Number)
}

/// Estimates the bytes that `value` takes as JSON. Returns `None` if it is nested deeper than [`MAX_DEPTH`].
pub fn size(value: &Value) -> Option<usize> {
    size_with_depth_limit(value, MAX_DEPTH)
}

fn size_with_depth_limit(value: &Value, max_depth: usize) -> Option<usize> {
    let child_size = |child| size_with_depth_limit(child, max_depth.checked_sub(1)?);
    // The constants count quotes, brackets, colons and commas.
    match value {
        Value::String(text) => Some(text.len() + 2),
        Value::Array(items) => items.iter().try_fold(2, |sum, item| Some(sum + child_size(item)? + 1)),
        Value::Object(fields) => {
            fields.iter().try_fold(2, |sum, (key, field)| Some(sum + key.len() + child_size(field)? + 4))
        }
        _ => Some(4),
    }
}

/// Returns every string and number in `value`, except for the keys.
pub fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        Value::String(_) | Value::Number(_) => vec![value],
        Value::Bool(_) | Value::Null => Vec::new(),
    }
}

/// Rewrites every string in `value`, except for the keys.
pub fn rewrite_strings(value: &mut Value, rewrite: &mut impl FnMut(&str) -> Result<String>) -> Result<()> {
    match value {
        Value::String(text) => *text = rewrite(text)?,
        Value::Array(items) => {
            for item in items {
                rewrite_strings(item, rewrite)?;
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                rewrite_strings(field, rewrite)?;
            }
        }
        _ => {}
    }
    Ok(())
}
