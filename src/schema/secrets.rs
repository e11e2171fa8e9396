//! Finds the parts of a value that its schema marks `writeOnly`, wherever the schema says so.

use crate::value::Value;

pub struct Walk<'a, F> {
    pub root: &'a Value,
    /// The value does not fit the schema, so what the schema does not describe may be a misplaced secret.
    pub is_invalid: bool,
    pub visit: F,
}

impl<'a, F: FnMut(&mut Value)> Walk<'a, F> {
    pub fn value(&mut self, schemas: Vec<&'a Value>, value: &mut Value) {
        let schemas = self.all_that_apply(schemas);
        let has_parts = |schema: &&Value| schema["properties"].is_object() || schema["items"].is_object();
        let is_misplaced = schemas.is_empty() || (value.is_string() && schemas.iter().any(has_parts));
        if schemas.iter().any(|schema| schema["writeOnly"] == true) || (self.is_invalid && is_misplaced) {
            return (self.visit)(value);
        }
        match value {
            _ if schemas.is_empty() => {}
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(schemas.iter().flat_map(|schema| for_item(schema, index)).collect(), item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.value(schemas.iter().flat_map(|schema| for_field(schema, name)).collect(), field);
                }
            }
            _ => {}
        }
    }

    /// With what they refer to, and every branch: a secret in any branch counts.
    fn all_that_apply(&self, mut to_visit: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut found: Vec<&Value> = Vec::new();
        while let Some(schema) = to_visit.pop() {
            if !schema.is_object() || found.iter().any(|known| std::ptr::eq(*known, schema)) {
                continue;
            }
            found.push(schema);
            to_visit.extend(["$ref", "$dynamicRef"].iter().filter_map(|word| self.resolve(schema[word].as_str()?)));
            to_visit.extend(["allOf", "anyOf", "oneOf"].iter().filter_map(|word| schema[word].as_array()).flatten());
            to_visit.extend([&schema["then"], &schema["else"]]);
            to_visit.extend(schema["dependentSchemas"].as_object().into_iter().flat_map(|all| all.values()));
        }
        found
    }

    fn resolve(&self, reference: &str) -> Option<&'a Value> {
        let reference = percent_encoding::percent_decode_str(reference).decode_utf8_lossy();
        let (document, fragment) = reference.split_once('#').unwrap_or((&reference, ""));
        let definitions = || ["$defs", "definitions"].into_iter().filter_map(|word| self.root[word].as_object());
        let defined =
            |is_it: &dyn Fn(&Value) -> bool| definitions().flat_map(|all| all.values()).find(|one| is_it(one));
        let base = defined(&|one| one["$id"] == document).unwrap_or(self.root);
        base.pointer(fragment)
            .or_else(|| defined(&|one| one["$anchor"] == fragment || one["$dynamicAnchor"] == fragment))
    }
}

fn for_item(schema: &Value, index: usize) -> [&Value; 4] {
    let in_turn = schema["prefixItems"].get(index).or(schema["items"].get(index));
    [in_turn.unwrap_or(&schema["items"]), &schema["additionalItems"], &schema["unevaluatedItems"], &schema["contains"]]
}

fn for_field<'a>(schema: &'a Value, name: &str) -> Vec<&'a Value> {
    let patterns = schema["patternProperties"].as_object().into_iter().flatten();
    let matching = patterns.filter(|(pattern, _)| regex::Regex::new(pattern).ok().is_none_or(|one| one.is_match(name)));
    let named: Vec<_> = matching.map(|(_, field)| field).chain(schema["properties"].get(name)).collect();
    if named.is_empty() { vec![&schema["additionalProperties"], &schema["unevaluatedProperties"]] } else { named }
}
