//! TOML as JSON values.

use serde_json::Value;
use toml_edit::{Document, Item};

use crate::error::{Error, Result};

pub fn parse_toml(text: &str) -> Result<Document<&str>> {
    Document::parse(text).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = text.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1;
        Error::failed(format!("this is not TOML: {} at line {line}", error.message()))
    })
}

/// Dates become strings.
pub fn from_toml(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key, from_toml(item))).collect();
    }
    match item.as_value() {
        Some(toml_edit::Value::String(text)) => text.value().as_str().into(),
        Some(toml_edit::Value::Integer(integer)) => (*integer.value()).into(),
        Some(toml_edit::Value::Float(float)) => super::number(*float.value()).into(),
        Some(toml_edit::Value::Boolean(flag)) => (*flag.value()).into(),
        Some(toml_edit::Value::Datetime(time)) => time.value().to_string().into(),
        // What remains is an array, of values or of tables.
        _ => (0..).map_while(|index| item.get(index)).map(from_toml).collect(),
    }
}
