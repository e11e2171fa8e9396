//! JSON Schemas for the parameters and results of tools.
//!
//! - [`Schema`] validates a value, fills in its defaults, and finds its secret parts.
//! - [`types`] converts the `t` types of scripts into schemas, and [`luacats`] converts schemas into editor stubs.
//! - [`describe()`] puts a schema into words, and [`parse_user_input`] parses what a person typed for it.

mod describe;
mod keywords;
pub mod luacats;
mod normalize;
mod prepare;
mod secrets;
pub mod types;
mod user_input;
mod validation_error;

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;

use crate::error::{Error, Result};
use crate::value::{Value, json};
use normalize::normalize;
use secrets::SecretVisitor;
use validation_error::validation_error;

pub use describe::describe;
pub use keywords::names_type;
pub use user_input::parse_user_input;

pub struct Schema {
    json: Value,
    /// Compiled on first use, so that a large hub starts quickly.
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
        normalize(&mut json);
        let has_secrets = json.to_string().contains("\"writeOnly\"");
        Arc::new(Self { json, validator: OnceLock::new(), has_secrets })
    }

    /// The schema of a tool with no parameters.
    pub fn empty() -> Arc<Self> {
        Self::new(json!({ "type": "object", "properties": {}, "additionalProperties": false }))
    }

    /// Accepts a tool's input schema that is written as JSON Schema. It is compiled now, so that errors show on load.
    pub fn from_json_schema(mut json: Value) -> Result<Arc<Self>> {
        if let Some(root) = json.as_object_mut() {
            root.entry("type").or_insert("object".into());
        }
        if json["type"] != "object" {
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
        keywords::properties(&self.json)
    }

    pub fn requires(&self, name: &str) -> bool {
        keywords::requires(&self.json, name)
    }

    /// Fills in defaults and corrects common type errors of clients. It leaves any other error for `check` to report.
    pub fn prepare(&self, value: &mut Value) {
        prepare::prepare(&self.json, value);
    }

    /// Removes the fields that are not declared, at any depth.
    pub fn remove_undeclared(&self, value: &mut Value) {
        prepare::remove_undeclared(&self.json, value);
    }

    pub fn check(&self, value: &Value) -> Result<()> {
        let validator = self.validator()?;
        if validator.is_valid(value) { Ok(()) } else { Err(validation_error(&self.json, validator, value)) }
    }

    pub fn has_secrets(&self) -> bool {
        self.has_secrets
    }

    /// Visits each part of `value` that is marked `:secret()`.
    pub fn visit_secrets(&self, value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
        if self.has_secrets {
            SecretVisitor { root_schema: &self.json, is_invalid: false, visit }.walk(value);
        }
    }

    /// Visits the secrets of an invalid value, and each part that could be a secret under a wrong name or type.
    pub fn visit_possible_secrets(&self, value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
        SecretVisitor { root_schema: &self.json, is_invalid: true, visit }.walk(value);
    }

    fn validator(&self) -> Result<&Validator> {
        let compile = || {
            jsonschema::validator_for(&self.json)
                .map_err(|error| Error::invalid(format!("the schema is not valid: {error}")))
        };
        self.validator.get_or_init(compile).as_ref().map_err(Error::clone)
    }
}
