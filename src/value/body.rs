//! The body of an HTTP request as arguments.

use super::{Map, Value};
use crate::error::{Error, Result};

/// Strips a byte order mark, and whitespace at both ends.
pub fn trim_body(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii()
}

/// Parses a body as a JSON object. An empty body counts as an empty object.
pub fn parse_arguments(body: &[u8]) -> Result<Value> {
    parse_object(trim_body(body))
}

/// Like [`parse_arguments`], but takes the text as it is.
pub fn parse_object(text: &[u8]) -> Result<Value> {
    let args = if text.is_empty() { Ok(Map::new()) } else { serde_json::from_slice(text) };
    // serde's message would quote the body, which may contain a secret.
    args.map(Value::from).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        Error::invalid(format!("the body is not a JSON object of arguments: see line {line}, column {column}"))
    })
}
