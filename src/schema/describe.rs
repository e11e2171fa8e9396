//! Describes a schema in words.

use crate::value::{self, Value};

/// Returns a phrase such as "an integer, at least 1".
pub fn describe(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return format!("one of {}", choices.iter().map(value::text).collect::<Vec<_>>().join(", "));
    }
    let mut description = match schema["type"].as_str() {
        Some("array") => "a list".to_owned(),
        Some("boolean") => "true or false".to_owned(),
        Some(name @ ("integer" | "object")) => format!("an {name}"),
        Some(name) => format!("a {name}"),
        None => "a value".to_owned(),
    };
    for (keyword, prefix, suffix) in [
        ("minimum", "at least ", ""),
        ("maximum", "at most ", ""),
        ("minLength", "at least ", " characters"),
        ("maxLength", "at most ", " characters"),
        ("minItems", "at least ", " items"),
        ("maxItems", "at most ", " items"),
        ("pattern", "matching ", ""),
    ] {
        if let Some(bound) = schema.get(keyword) {
            description += &format!(", {prefix}{}{suffix}", value::text(bound));
        }
    }
    description
}
