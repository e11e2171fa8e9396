//! Walks a value beside its schema.

use crate::value::{self, Value, json};

pub fn requires(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|required| required.iter().any(|entry| entry == name))
}

/// Whether the schema names `wanted` as a type, alone or among others.
pub fn names_type(schema: &Value, wanted: &str) -> bool {
    let choices = || ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    match &schema["type"] {
        Value::String(only) => only == wanted,
        Value::Array(several) => several.iter().any(|name| name == wanted),
        _ => choices().any(|choice| names_type(choice, wanted)),
    }
}

pub fn prepare(schema: &Value, value: &mut Value) {
    let is = |wanted| names_type(schema, wanted);
    match value {
        // Some clients send an object or a list as JSON text.
        Value::String(text) if !is("string") && (is("object") || is("array")) => {
            if let Ok(decoded @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
                *value = decoded;
            }
        }
        Value::Object(fields) if fields.is_empty() && is("array") && !is("object") => *value = json!([]),
        Value::Number(number) if number.is_f64() && is("integer") => {
            *value = number.as_f64().and_then(value::number).unwrap_or_default();
        }
        _ => {}
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| prepare(&schema["items"], item)),
        Value::Object(fields) => {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if fields.get(name).is_some_and(Value::is_null)
                    && !requires(schema, name)
                    && !names_type(property, "null")
                {
                    fields.shift_remove(name);
                }
                match (fields.get_mut(name), &property["default"]) {
                    (Some(field), _) => prepare(property, field),
                    (None, Value::Null) => {}
                    (None, default) => _ = fields.insert(name.clone(), default.clone()),
                }
            }
        }
        _ => {}
    }
}

pub fn keep_declared(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| keep_declared(&schema["items"], item)),
        Value::Object(fields) if schema["additionalProperties"] == false => {
            fields.retain(|name, field| {
                schema["properties"].get(name).inspect(|declared| keep_declared(declared, field)).is_some()
            });
        }
        _ => {}
    }
}
