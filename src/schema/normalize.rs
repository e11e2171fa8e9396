//! Rewrites a schema into the form that all clients accept.

use crate::value::{Map, Value, json};

/// Adds missing `properties` and `items`, without which some clients drop every tool. Also converts an empty
/// `required` from Lua's empty table into a list.
pub fn normalize(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    match schema.get("type").and_then(Value::as_str) {
        Some("object") => _ = schema.entry("properties").or_insert_with(|| json!({})),
        Some("array") => _ = schema.entry("items").or_insert_with(|| json!({})),
        _ => {}
    }
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("required", names) if names.as_object().is_some_and(Map::is_empty) => *names = json!([]),
            ("items" | "additionalProperties", subschema) => normalize(subschema),
            ("properties" | "$defs" | "definitions", Value::Object(subschemas)) => {
                for subschema in subschemas.values_mut() {
                    normalize(subschema);
                }
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(subschemas)) => {
                for subschema in subschemas {
                    normalize(subschema);
                }
            }
            _ => {}
        }
    }
}
