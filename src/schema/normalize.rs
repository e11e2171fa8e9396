//! Rewrites a schema and all its subschemas.

use crate::value::{Map, Value, json};

/// Adds missing `properties` and `items`, without which some clients drop every tool. Also converts an empty
/// `required` from Lua's empty table into a list.
pub fn normalize(schema: &mut Value) {
    rewrite(schema, |schema| {
        match schema.get("type").and_then(Value::as_str) {
            Some("object") => _ = schema.entry("properties").or_insert_with(|| json!({})),
            Some("array") => _ = schema.entry("items").or_insert_with(|| json!({})),
            _ => {}
        }
        if let Some(names) = schema.get_mut("required")
            && names.as_object().is_some_and(Map::is_empty)
        {
            *names = json!([]);
        }
    });
}

pub fn without_required(mut schema: Value) -> Value {
    rewrite(&mut schema, |schema| _ = schema.shift_remove("required"));
    schema
}

pub fn rewrite(schema: &mut Value, change: fn(&mut Map)) {
    let Some(schema) = schema.as_object_mut() else { return };
    change(schema);
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("items" | "additionalProperties", subschema) => rewrite(subschema, change),
            ("properties" | "$defs" | "definitions", Value::Object(subschemas)) => {
                for subschema in subschemas.values_mut() {
                    rewrite(subschema, change);
                }
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(subschemas)) => {
                for subschema in subschemas {
                    rewrite(subschema, change);
                }
            }
            _ => {}
        }
    }
}
