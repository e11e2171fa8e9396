//! Values that a script raises as errors.

use std::borrow::Cow;

use super::{Value, text};
use crate::error::Error;

/// Returns the `message` field of a raised value if it has one, and otherwise the value's text.
pub fn thrown_text(thrown: &Value) -> Cow<'_, str> {
    match thrown["message"].as_str() {
        Some(message) => message.into(),
        None => text(thrown),
    }
}

/// Converts a raised value into an error. A `hint` field next to its `message` becomes the error's hint.
pub fn thrown_error(thrown: &Value) -> Error {
    let error = Error::failed(thrown_text(thrown));
    match thrown["hint"].as_str() {
        Some(hint) if thrown["message"].is_string() => error.hint(hint),
        _ => error,
    }
}
