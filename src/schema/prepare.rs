//! Adjusts a value to its schema before it is validated.

use super::keywords::{properties, requires};
use crate::value::{self, Map, Value, json};

/// How many references and combinators are followed for one value. It ends a cycle of references.
const MAX_ALTERNATIVES: usize = 64;

pub struct Preparer<'a> {
    /// What `$ref` is resolved in.
    pub root: &'a Value,
    /// Whether a missing field gets its default, and a null in an optional field counts as missing.
    pub applies_defaults: bool,
}

impl<'a> Preparer<'a> {
    /// Coerces types and fills in defaults, at any depth.
    pub fn prepare(&self, schema: &'a Value, value: &mut Value) {
        self.coerce_type(schema, value);
        match value {
            Value::Array(items) => {
                let item_schema = &self.schema_for(schema, "array")["items"];
                for item in items {
                    self.prepare(item_schema, item);
                }
            }
            Value::Object(fields) => self.prepare_fields(self.schema_for(schema, "object"), fields),
            _ => {}
        }
    }

    fn coerce_type(&self, schema: &'a Value, value: &mut Value) {
        let expects = |type_name| self.expects(schema, type_name);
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

    fn prepare_fields(&self, schema: &'a Value, fields: &mut Map) {
        for (name, field_schema) in properties(schema) {
            // A null in an optional field that cannot be null means that the field is omitted.
            let is_null = self.applies_defaults && fields.get(name).is_some_and(Value::is_null);
            if is_null && !requires(schema, name) && !self.expects(field_schema, "null") {
                fields.shift_remove(name);
            }
            let default = &field_schema["default"];
            if let Some(field) = fields.get_mut(name) {
                self.prepare(field_schema, field);
            } else if self.applies_defaults && !default.is_null() {
                fields.insert(name.clone(), default.clone());
            }
        }
    }

    fn expects(&self, schema: &'a Value, type_name: &str) -> bool {
        if schema.get("type").is_some() {
            return has_type(schema, type_name);
        }
        self.alternatives(schema).any(|alternative| has_type(alternative, type_name))
    }

    /// Returns the schema that describes a value of this type, if there is only one.
    fn schema_for(&self, schema: &'a Value, type_name: &str) -> &'a Value {
        if schema.get("type").is_some() {
            return schema;
        }
        let mut matching = self.alternatives(schema).filter(|alternative| has_type(alternative, type_name));
        match (matching.next(), matching.next()) {
            (Some(only), None) => only,
            _ => schema,
        }
    }

    /// Returns the schema and those that its references and combinators lead to.
    fn alternatives(&self, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
        let mut queue = vec![schema];
        let next = move || {
            let schema = queue.pop()?;
            let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
            queue.extend(pointer.and_then(|pointer| self.root.pointer(pointer)));
            queue.extend(["anyOf", "oneOf", "allOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten());
            Some(schema)
        };
        std::iter::from_fn(next).take(MAX_ALTERNATIVES)
    }
}

fn has_type(schema: &Value, type_name: &str) -> bool {
    match &schema["type"] {
        Value::Array(names) => names.iter().any(|name| name == type_name),
        name => name == type_name,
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
