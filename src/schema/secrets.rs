//! Finds the parts of a value that its schema marks as secret, with `writeOnly`.

use regex::Regex;

use crate::value::Value;

/// Walks a value along with its schema, and calls `visit` for each secret part.
pub struct SecretVisitor<'a, F> {
    pub root_schema: &'a Value,
    /// Whether the value failed validation. If so, any part that the schema does not describe may be a misplaced
    /// secret, and is visited too.
    pub is_invalid: bool,
    pub visit: F,
}

impl<'a, F: FnMut(&mut Value)> SecretVisitor<'a, F> {
    pub fn walk(mut self, value: &mut Value) {
        self.walk_part(vec![self.root_schema], value);
    }

    fn walk_part(&mut self, schemas: Vec<&'a Value>, value: &mut Value) {
        let schemas = self.applicable_schemas(schemas);
        let is_secret = schemas.iter().any(|schema| schema["writeOnly"] == true);
        let is_container = |schema: &&Value| schema["properties"].is_object() || schema["items"].is_object();
        let is_misplaced = schemas.is_empty() || (value.is_string() && schemas.iter().any(is_container));
        if is_secret || (self.is_invalid && is_misplaced) {
            (self.visit)(value);
            return;
        }
        if schemas.is_empty() {
            return;
        }
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.walk_part(schemas.iter().flat_map(|schema| item_schemas(schema, index)).collect(), item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.walk_part(schemas.iter().flat_map(|schema| field_schemas(schema, name)).collect(), field);
                }
            }
            _ => {}
        }
    }

    /// Returns the given schemas, the ones that they refer to, and all their branches. A secret in any branch counts.
    fn applicable_schemas(&self, mut pending: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut found: Vec<&Value> = Vec::new();
        while let Some(schema) = pending.pop() {
            if !schema.is_object() || found.iter().any(|seen| std::ptr::eq(*seen, schema)) {
                continue;
            }
            found.push(schema);
            for keyword in ["$ref", "$dynamicRef"] {
                if let Some(reference) = schema[keyword].as_str() {
                    pending.extend(self.resolve_reference(reference));
                }
            }
            for keyword in ["allOf", "anyOf", "oneOf"] {
                if let Some(branches) = schema[keyword].as_array() {
                    pending.extend(branches);
                }
            }
            pending.extend([&schema["then"], &schema["else"]]);
            if let Some(dependents) = schema["dependentSchemas"].as_object() {
                pending.extend(dependents.values());
            }
        }
        found
    }

    fn resolve_reference(&self, reference: &str) -> Option<&'a Value> {
        let reference = percent_encoding::percent_decode_str(reference).decode_utf8_lossy();
        let (document_id, fragment) = reference.split_once('#').unwrap_or((&reference, ""));
        let document = self.definitions().find(|schema| schema["$id"] == document_id).unwrap_or(self.root_schema);
        if let Some(schema) = document.pointer(fragment) {
            return Some(schema);
        }
        self.definitions().find(|schema| schema["$anchor"] == fragment || schema["$dynamicAnchor"] == fragment)
    }

    fn definitions(&self) -> impl Iterator<Item = &'a Value> {
        let tables = ["$defs", "definitions"].map(|keyword| self.root_schema[keyword].as_object());
        tables.into_iter().flatten().flat_map(|table| table.values())
    }
}

/// Returns the schemas that may apply to a list's item. Those that are absent are null.
fn item_schemas(schema: &Value, index: usize) -> [&Value; 4] {
    let positional = schema["prefixItems"].get(index).or(schema["items"].get(index));
    let main = positional.unwrap_or(&schema["items"]);
    [main, &schema["additionalItems"], &schema["unevaluatedItems"], &schema["contains"]]
}

/// Returns the schemas that may apply to an object's field.
fn field_schemas<'a>(schema: &'a Value, name: &str) -> Vec<&'a Value> {
    let mut schemas = Vec::new();
    for (pattern, field_schema) in schema["patternProperties"].as_object().into_iter().flatten() {
        // A pattern that does not compile counts as a match, so that no secret is missed.
        if Regex::new(pattern).ok().is_none_or(|regex| regex.is_match(name)) {
            schemas.push(field_schema);
        }
    }
    schemas.extend(schema["properties"].get(name));
    if schemas.is_empty() {
        return vec![&schema["additionalProperties"], &schema["unevaluatedProperties"]];
    }
    schemas
}
