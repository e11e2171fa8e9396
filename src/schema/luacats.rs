//! Converts schemas into LuaCATS, the type annotations of lua-language-server.

use super::keywords::{properties, requires};
use crate::value::Value;

/// Before a field's name, these words would be read as its visibility.
const VISIBILITY_KEYWORDS: [&str; 4] = ["public", "private", "protected", "package"];

/// Returns the LuaCATS type for a schema, or `any` if LuaCATS cannot express it.
pub fn type_of(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array()
        && !choices.is_empty()
        && choices.iter().all(is_literal_type)
    {
        return choices.iter().map(Value::to_string).collect::<Vec<_>>().join("|");
    }
    match schema["type"].as_str() {
        Some(name @ ("string" | "integer" | "number" | "boolean")) => name.into(),
        Some("array") => format!("({})[]", type_of(&schema["items"])),
        Some("object") => table_type(schema),
        _ => "any".into(),
    }
}

/// Whether the value can be written as a literal type: an integer, or a string that needs no escapes.
fn is_literal_type(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.contains(['"', '\\', '\n', '\r']),
        other => other.is_i64(),
    }
}

fn table_type(schema: &Value) -> String {
    let fields: Vec<_> = fields(schema).map(|(name, field_type, _)| format!("{name}: {field_type}")).collect();
    if fields.is_empty() { "table".into() } else { format!("{{ {} }}", fields.join(", ")) }
}

/// Returns the name, type and description of each field of an object. An optional field's name ends with `?`.
pub fn fields(schema: &Value) -> impl Iterator<Item = (String, String, &str)> {
    properties(schema).map(|(name, field)| {
        let suffix = if requires(schema, name) { "" } else { "?" };
        let description = field["description"].as_str().unwrap_or_default();
        (key(name) + suffix, type_of(field), description)
    })
}

/// Writes a field's name, in the form `["name"]` if it cannot stand alone.
pub fn key(name: &str) -> String {
    let is_identifier =
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_identifier && !VISIBILITY_KEYWORDS.contains(&name) { name.into() } else { format!("[{}]", Value::from(name)) }
}
