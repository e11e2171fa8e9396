//! What a tool takes and gives, as JSON Schema.

mod describe;
pub mod luacats;
mod prepare;
mod secrets;
mod typed;
pub mod types;

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;

use crate::error::{Error, Result};
use crate::value::{Map, Value, json};

pub use describe::describe;
pub use prepare::names_type;
pub use typed::typed;

pub struct Schema {
    json: Value,
    /// Compiled on first use, which keeps the start of a large hub quick.
    validator: OnceLock<Result<Validator>>,
    has_secrets: bool,
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl Eq for Schema {}

impl Schema {
    pub fn new(mut json: Value) -> Arc<Self> {
        mend(&mut json);
        let has_secrets = json.to_string().contains("\"writeOnly\"");
        Arc::new(Self { json, validator: OnceLock::new(), has_secrets })
    }

    /// The schema of a tool with no parameters.
    pub fn empty() -> Arc<Self> {
        Self::new(json!({ "type": "object", "properties": {}, "additionalProperties": false }))
    }

    /// A tool's input schema as someone wrote it, checked now so that a mistake shows on load.
    pub fn from_json_schema(mut json: Value) -> Result<Arc<Self>> {
        let is_object =
            json.as_object_mut().is_some_and(|root| root.entry("type").or_insert("object".into()) == "object");
        if !is_object {
            return Err(Error::invalid("arguments are an object, so the schema needs `\"type\": \"object\"`"));
        }
        let schema = Self::new(json);
        schema.validator()?;
        Ok(schema)
    }

    pub fn json(&self) -> &Value {
        &self.json
    }

    pub fn properties(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.json["properties"].as_object().into_iter().flatten()
    }

    pub fn requires(&self, name: &str) -> bool {
        prepare::requires(&self.json, name)
    }

    /// Fills in defaults and undoes the slips that clients are known for. It never fails: `check` does.
    pub fn prepare(&self, value: &mut Value) {
        prepare::prepare(&self.json, value);
    }

    /// Takes away the fields that are not declared, at any depth.
    pub fn remove_undeclared(&self, value: &mut Value) {
        prepare::keep_declared(&self.json, value);
    }

    pub fn check(&self, value: &Value) -> Result<()> {
        let validator = self.validator()?;
        if validator.is_valid(value) { Ok(()) } else { Err(describe::mistakes(&self.json, validator, value)) }
    }

    pub fn has_secrets(&self) -> bool {
        self.has_secrets
    }

    /// Visits each part of `value` that is marked `:secret()`.
    pub fn visit_secrets(&self, value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
        if self.has_secrets {
            secrets::Walk { root: &self.json, is_invalid: false, visit }.value(vec![&self.json], value);
        }
    }

    /// The same for a value that does not fit, with each part that could be a secret under a wrong name or type.
    pub fn visit_possible_secrets(&self, value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
        secrets::Walk { root: &self.json, is_invalid: true, visit }.value(vec![&self.json], value);
    }

    fn validator(&self) -> Result<&Validator> {
        let compile = || {
            jsonschema::validator_for(&self.json)
                .map_err(|error| Error::invalid(format!("the schema is not valid: {error}")))
        };
        self.validator.get_or_init(compile).as_ref().map_err(Error::clone)
    }
}

/// Writes out `properties` and `items`, without which some clients drop every tool, and makes
/// Lua's empty table a list where the schema wants one.
fn mend(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    match schema.get("type").and_then(Value::as_str) {
        Some("object") => _ = schema.entry("properties").or_insert_with(|| json!({})),
        Some("array") => _ = schema.entry("items").or_insert_with(|| json!({})),
        _ => {}
    }
    for (keyword, part) in schema {
        match (keyword.as_str(), part) {
            ("required", part) if part.as_object().is_some_and(Map::is_empty) => *part = json!([]),
            ("items" | "additionalProperties", part) => mend(part),
            ("properties" | "$defs" | "definitions", Value::Object(parts)) => parts.values_mut().for_each(mend),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(parts)) => parts.iter_mut().for_each(mend),
            _ => {}
        }
    }
}
