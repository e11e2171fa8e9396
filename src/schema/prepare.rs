//! Adjusts a value to its schema before it is validated.

use super::keywords::{names_type, properties, requires};
use crate::value::{self, Map, Value, json};

/// Coerces types and fills in defaults, at any depth.
pub fn prepare(schema: &Value, value: &mut Value) {
    coerce_type(schema, value);
    match value {
        Value::Array(items) => {
            for item in items {
                prepare(&schema["items"], item);
            }
        }
        Value::Object(fields) => prepare_fields(schema, fields),
        _ => {}
    }
}

fn coerce_type(schema: &Value, value: &mut Value) {
    let expects = |type_name| names_type(schema, type_name);
    match value {
        // Some clients send an object or a list as JSON text.
        Value::String(text) if !expects("string") && (expects("object") || expects("array")) => {
            if let Ok(decoded @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
                *value = decoded;
            }
        }
        // Lua's empty table arrives as an object.
        Value::Object(fields) if fields.is_empty() && expects("array") && !expects("object") => *value = json!([]),
        Value::Number(number) if number.is_f64() && expects("integer") => {
            *value = number.as_f64().and_then(value::number).unwrap_or_default();
        }
        _ => {}
    }
}

fn prepare_fields(schema: &Value, fields: &mut Map) {
    for (name, field_schema) in properties(schema) {
        // A null in an optional field that cannot be null means that the field is omitted.
        let is_null = fields.get(name).is_some_and(Value::is_null);
        if is_null && !requires(schema, name) && !names_type(field_schema, "null") {
            fields.shift_remove(name);
        }
        let default = &field_schema["default"];
        if let Some(field) = fields.get_mut(name) {
            prepare(field_schema, field);
        } else if !default.is_null() {
            fields.insert(name.clone(), default.clone());
        }
    }
}

/// Removes the undeclared fields of each object whose schema forbids them.
pub fn remove_undeclared(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                remove_undeclared(&schema["items"], item);
            }
        }
        Value::Object(fields) if schema["additionalProperties"] == false => {
            fields.retain(|name, field| {
                let Some(field_schema) = schema["properties"].get(name) else { return false };
                remove_undeclared(field_schema, field);
                true
            });
        }
        _ => {}
    }
}
