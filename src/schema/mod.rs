//! JSON Schemas for the parameters and results of tools.
//!
//! - [`Schema`] validates a value, fills in its defaults, and finds its secret parts.
//! - [`types`] converts the `t` types of scripts into schemas, and [`luacats`] converts schemas into editor stubs.
//! - [`PortableSchema`] is a schema in the form that model providers accept.
//! - [`describe()`] puts a schema into words, and [`parse_user_input`] parses what a person typed for it.

mod describe;
mod keywords;
pub mod luacats;
mod normalize;
mod portable;
mod prepare;
mod secrets;
pub mod types;
mod user_input;
mod validation_error;

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;

use crate::error::{Error, Result};
use crate::value::{Value, json};
use normalize::{normalize, without_required};
use prepare::Preparer;
use secrets::SecretVisitor;
use validation_error::{field_errors, validation_error};

pub use describe::describe;
pub use keywords::{names_type, properties, requires};
pub use portable::{PortableSchema, flatten_root_combinators};
pub use user_input::parse_user_input;

pub struct Schema {
    json: Value,
    /// Compiled on first use, so that a large hub starts quickly.
    validator: OnceLock<Result<Validator>>,
    has_secrets: bool,
    /// Whether `format` is enforced in the drafts that enforce it by default.
    checks_formats: bool,
    checks_required: bool,
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl Eq for Schema {}

impl Schema {
    pub fn new(json: Value) -> Arc<Self> {
        Arc::new(Self::unshared(json))
    }

    fn unshared(mut json: Value) -> Self {
        normalize(&mut json);
        let has_secrets = json.to_string().contains("\"writeOnly\"");
        Self { json, validator: OnceLock::new(), has_secrets, checks_formats: true, checks_required: true }
    }

    /// The schema of a tool with no parameters.
    pub fn empty() -> Arc<Self> {
        Self::new(json!({ "type": "object", "properties": {}, "additionalProperties": false }))
    }

    /// The schema of a tool that takes any arguments.
    pub fn any_object() -> Arc<Self> {
        Self::new(json!({ "type": "object" }))
    }

    /// Accepts a tool's input schema that is written as JSON Schema. It is compiled now, so that errors show on load.
    pub fn from_json_schema(json: Value) -> Result<Arc<Self>> {
        let schema = Self::new(object_schema(json)?);
        schema.validator()?;
        Ok(schema)
    }

    /// Accepts a schema that another program enforces. It must be well formed, since a client may otherwise reject
    /// the hub's whole list. It need not compile here: its patterns may be in another dialect.
    pub fn from_server(json: Value) -> Result<Arc<Self>> {
        Self::foreign(json).map(Arc::new)
    }

    /// Accepts a schema in OpenAI's strict mode, which lists optional fields as required too. The program that made
    /// it must check for missing fields.
    pub fn from_strict_mode(json: Value) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { checks_required: false, ..Self::foreign(json)? }))
    }

    fn foreign(json: Value) -> Result<Self> {
        let schema = Self { checks_formats: false, ..Self::unshared(object_schema(json)?) };
        jsonschema::meta::validate(&schema.json).map_err(invalid_schema)?;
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
        Preparer { root: &self.json, applies_defaults: true }.prepare(&self.json, value);
    }

    /// Corrects common type errors of clients, and neither adds nor removes a field.
    pub fn coerce_types(&self, value: &mut Value) {
        Preparer { root: &self.json, applies_defaults: false }.prepare(&self.json, value);
    }

    /// Removes the fields that are not declared, at any depth.
    pub fn remove_undeclared(&self, value: &mut Value) {
        prepare::remove_undeclared(&self.json, value);
    }

    pub fn check(&self, value: &Value) -> Result<()> {
        let validator = self.validator()?;
        if validator.is_valid(value) { Ok(()) } else { Err(validation_error(&self.json, validator, value)) }
    }

    /// Returns how `value` breaks the schema. A schema that does not compile finds nothing.
    pub fn mismatch(&self, value: &Value) -> Option<Error> {
        self.validator().ok().and_then(|_| self.check(value).err())
    }

    /// Returns the path of each invalid part of `value`, with what is wrong with it.
    pub fn field_errors(&self, value: &Value) -> Vec<(Vec<String>, String)> {
        self.validator().map(|validator| field_errors(&self.json, validator, value)).unwrap_or_default()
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
            let options = jsonschema::options();
            let options = if self.checks_formats { options } else { options.should_validate_formats(false) };
            let relaxed = (!self.checks_required).then(|| without_required(self.json.clone()));
            options.build(relaxed.as_ref().unwrap_or(&self.json)).map_err(invalid_schema)
        };
        self.validator.get_or_init(compile).as_ref().map_err(Error::clone)
    }
}

fn object_schema(mut json: Value) -> Result<Value> {
    if let Some(root) = json.as_object_mut() {
        root.entry("type").or_insert("object".into());
    }
    if json["type"] != "object" {
        return Err(Error::invalid("arguments are an object, so the schema needs `\"type\": \"object\"`"));
    }
    Ok(json)
}

fn invalid_schema(error: jsonschema::ValidationError) -> Error {
    Error::invalid(format!("the schema is not valid: {error}"))
}
