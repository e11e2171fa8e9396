//! Reads common keywords of a JSON Schema.

use crate::value::Value;

/// Returns the name and schema of each declared field.
pub fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

pub fn requires(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|required| required.iter().any(|entry| entry == name))
}

/// Whether the schema names `type_name` as its type, alone or among alternatives.
pub fn names_type(schema: &Value, type_name: &str) -> bool {
    match &schema["type"] {
        Value::String(name) => name == type_name,
        Value::Array(names) => names.iter().any(|name| name == type_name),
        _ => {
            let mut alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
            alternatives.any(|alternative| names_type(alternative, type_name))
        }
    }
}
