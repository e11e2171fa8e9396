//! Parses a value that a person typed, at the shell or in a form.

use super::keywords::names_type;
use crate::value::{self, Value};

/// Converts `text` to the type that the schema expects. Text that does not fit stays text, so that validation reports
/// what the field takes.
pub fn parse_user_input(schema: &Value, text: &str) -> Value {
    let expects = |type_name| names_type(schema, type_name);
    if expects("string") {
        return text.into();
    }
    if expects("boolean")
        && let Some(boolean) = parse_boolean(text)
    {
        return boolean.into();
    }
    let json = serde_json::from_str::<Value>(text).ok();
    if expects("integer") || expects("number") {
        // JSON rejects numbers such as `+1`, `007` and `.5`.
        let parse_integer = || text.trim().parse::<i64>().ok().map(Value::from);
        let parse_float = || value::number(text.trim().parse().ok()?);
        return json.or_else(parse_integer).or_else(parse_float).unwrap_or_else(|| text.into());
    }
    let looks_like_json_list = json.as_ref().is_some_and(Value::is_array) || text.starts_with('[');
    if expects("array") && !looks_like_json_list {
        return match json {
            Some(object @ Value::Object(_)) => vec![object].into(),
            _ => text.split_terminator(',').map(|item| parse_user_input(&schema["items"], item.trim())).collect(),
        };
    }
    json.unwrap_or_else(|| text.into())
}

fn parse_boolean(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}
