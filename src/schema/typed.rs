//! A value as a person types it, at the shell or in a form.

use super::names_type;
use crate::value::Value;

/// Text that does not fit stays text, and the gate says what the field takes.
pub fn typed(schema: &Value, text: &str) -> Value {
    let (json, is) = (serde_json::from_str::<Value>(text).ok(), |name| names_type(schema, name));
    match text.trim().to_lowercase().as_str() {
        _ if is("string") => text.into(),
        "true" | "yes" | "y" | "on" | "1" if is("boolean") => true.into(),
        "false" | "no" | "n" | "off" | "0" if is("boolean") => false.into(),
        number if is("integer") || is("number") => {
            json.or_else(|| number.parse::<i64>().ok().map(Value::from)).unwrap_or_else(|| text.into())
        }
        _ if is("array") && !json.as_ref().is_some_and(Value::is_array) && !text.starts_with('[') => match json {
            Some(object @ Value::Object(_)) => vec![object].into(),
            _ => text.split_terminator(',').map(|item| typed(&schema["items"], item.trim())).collect(),
        },
        _ => json.unwrap_or_else(|| text.into()),
    }
}
