//! A tool's parameters in a form that model providers accept. They refuse a whole request for one schema that breaks
//! their rules. Only what the model sees is changed: the gate still validates against the real schema.

use super::Schema;
use super::keywords::{names_type, properties};
use super::normalize::rewrite;
use crate::value::{self, Map, Value, json};

/// Anthropic's limit for the name of a parameter.
const MAX_NAME_LENGTH: usize = 64;

#[derive(Clone)]
pub struct PortableSchema {
    pub json: Value,
    /// What had to be changed, for the tool's author.
    pub changes: Vec<String>,
    /// The name that the model sees, and the real one, of each parameter that was renamed.
    renamed: Vec<(String, String)>,
}

impl PortableSchema {
    pub fn new(schema: &Schema) -> Self {
        let mut root = schema.json().as_object().cloned().unwrap_or_default();
        let mut removed = flatten_root_combinators(&mut root);
        removed.extend(["enum", "const", "not"].into_iter().filter(|keyword| root.shift_remove(*keyword).is_some()));
        let changes = removed.iter().map(|keyword| format!("`{keyword}` at its root is left out")).collect();
        let mut portable = Self { json: root.into(), changes, renamed: Vec::new() };
        rewrite(&mut portable.json, |schema| {
            if schema.get("type").is_some_and(|types| names_type(&json!({ "type": types }), "array")) {
                schema.entry("items").or_insert_with(|| json!({}));
            }
        });
        portable.rename_parameters();
        if !jsonschema::draft202012::meta::is_valid(&portable.json) {
            portable.simplify();
            portable.changes.push("it is not JSON Schema 2020-12, so its types are given in words".into());
        }
        portable
    }

    /// Reduces the schema to its parameters' names, with each one's schema as its description.
    pub fn simplify(&mut self) {
        let describe = |(name, schema): (&String, &Value)| {
            (name.clone(), json!({ "description": format!("A value with this JSON Schema: {schema}") }))
        };
        let described: Map = properties(&self.json).map(describe).collect();
        let is_declared = |name: &&Value| name.as_str().is_some_and(|name| described.contains_key(name));
        let required: Vec<_> = self.json["required"].as_array().into_iter().flatten().filter(is_declared).collect();
        self.json = json!({ "type": "object", "properties": described, "required": required });
    }

    /// Gives a model's arguments their real names.
    pub fn restore_names(&self, args: &mut Value) {
        let Some(args) = args.as_object_mut() else { return };
        for (alias, name) in &self.renamed {
            if let Some(argument) = args.shift_remove(alias) {
                args.insert(name.clone(), argument);
            }
        }
    }

    fn rename_parameters(&mut self) {
        let names: Vec<_> = properties(&self.json).map(|(name, _)| name.clone()).collect();
        for name in &names {
            let mut alias = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c), "_");
            let is_right_length = (1..=MAX_NAME_LENGTH).contains(&alias.len());
            if alias == *name && is_right_length {
                continue;
            }
            if !is_right_length || self.json["properties"].get(&alias).is_some() {
                alias = format!("{alias:.57}_{:.6}", value::digest([name]));
            }
            let schema = self.json["properties"].as_object_mut().and_then(|schemas| schemas.shift_remove(name));
            self.json["properties"][&alias] = schema.unwrap_or_default();
            let required = self.json.get_mut("required").and_then(Value::as_array_mut);
            for entry in required.into_iter().flatten().filter(|entry| *entry == name) {
                *entry = alias.as_str().into();
            }
            self.changes.push(format!("its parameter `{name}` is offered as `{alias}`"));
            self.renamed.push((alias, name.clone()));
        }
    }
}

/// Replaces `anyOf`, `oneOf` and `allOf` at the root by the properties of their subschemas. Returns those it found.
pub fn flatten_root_combinators(schema: &mut Map) -> Vec<&'static str> {
    let mut found = Vec::new();
    for keyword in ["anyOf", "oneOf", "allOf"] {
        let Some(Value::Array(subschemas)) = schema.shift_remove(keyword) else { continue };
        let mut merged = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
        for (name, property) in subschemas.iter().flat_map(properties) {
            let existing = merged.entry(name).or_insert_with(|| property.clone());
            if existing != property {
                *existing = json!({ "anyOf": [existing, property] });
            }
        }
        schema.insert("type".into(), "object".into());
        schema.insert("properties".into(), merged.into());
        schema.shift_remove("additionalProperties");
        found.push(keyword);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn portable(json: Value) -> PortableSchema {
        PortableSchema::new(&Schema::new(json))
    }

    #[test]
    fn every_name_gets_a_valid_alias_of_its_own_and_is_restored() {
        let long = "x".repeat(65);
        let names = ["$top", "_top", "@top", "größe", "", "a b", "filter[status]", &long, "plain"];
        let declared: Map = names.iter().map(|name| (name.to_string(), json!({ "const": name }))).collect();
        let schema = portable(json!({ "type": "object", "properties": declared, "required": names }));
        let valid = regex::Regex::new("^[a-zA-Z0-9_.-]{1,64}$").unwrap();
        let mut args = json!({});
        for (alias, property) in properties(&schema.json) {
            assert!(valid.is_match(alias), "{alias}");
            assert!(super::super::keywords::requires(&schema.json, alias), "{alias}");
            args[alias] = property["const"].clone();
        }
        schema.restore_names(&mut args);
        assert_eq!(args, names.iter().map(|name| (*name, *name)).collect::<Value>());
    }

    #[test]
    fn a_schema_of_an_older_draft_is_described_in_words() {
        let point = json!({ "type": "array", "items": [{ "type": "number" }] });
        let schema = portable(json!({ "type": "object", "properties": { "point": point }, "required": ["point"] }));
        let description = format!("A value with this JSON Schema: {point}");
        assert_eq!(schema.json["properties"], json!({ "point": { "description": description } }));
        assert_eq!(schema.json["required"], json!(["point"]));
    }

    #[test]
    fn an_ordinary_schema_is_unchanged() {
        let json = json!({ "type": "object", "properties": { "sku": { "type": "string" } }, "required": ["sku"] });
        let schema = portable(json.clone());
        assert_eq!((schema.json, schema.changes), (json, Vec::new()));
    }
}
