//! Explains why a value does not match its schema.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};

use super::describe;
use super::keywords::properties;
use crate::error::{Error, closest_match};
use crate::value::{self, Value};

const MAX_REPORTED_ERRORS: usize = 8;
const MAX_FIELD_ERRORS: usize = 100;
const MAX_QUOTED_VALUE_BYTES: usize = 60;

/// Builds one error that lists the first few ways in which `value` is invalid.
pub fn validation_error(schema: &Value, validator: &Validator, value: &Value) -> Error {
    let mut messages = Vec::new();
    let mut hints = Vec::new();
    for error in validator.iter_errors(value).take(MAX_REPORTED_ERRORS) {
        let part = InvalidPart::locate(schema, &error);
        messages.push(part.explain(&error, &mut hints));
    }
    Error::invalid(messages.join("; ")).with_hints(hints)
}

/// Returns the path of each invalid part of `value`, with a message to show beside it.
pub fn field_errors(schema: &Value, validator: &Validator, value: &Value) -> Vec<(Vec<String>, String)> {
    let describe_error = |error: ValidationError| {
        let part = InvalidPart::locate(schema, &error);
        let message = part.explain(&error, &mut Vec::new());
        let mut path = part.path.clone();
        if let Kind::Required { property } = error.kind() {
            path.push(value::text(property).into_owned());
            return (path, "this is required".to_owned());
        }
        let rest = message
            .strip_prefix(&part.label())
            .map(|rest| rest.strip_prefix(": ").map_or(format!("this{rest}"), String::from));
        (path, rest.unwrap_or(message))
    };
    validator.iter_errors(value).take(MAX_FIELD_ERRORS).map(describe_error).collect()
}

/// The part of a value that a validation error is about.
struct InvalidPart<'a> {
    /// The field names and list indexes that lead to it.
    path: Vec<String>,
    schema: &'a Value,
}

impl<'a> InvalidPart<'a> {
    fn locate(root_schema: &'a Value, error: &ValidationError) -> Self {
        let pointer = error.instance_path().to_string();
        let unescape = |segment: &str| segment.replace("~1", "/").replace("~0", "~");
        let path: Vec<_> = pointer.split('/').skip(1).map(unescape).collect();
        let mut schema = root_schema;
        for segment in &path {
            schema = schema["properties"].get(segment).unwrap_or(&schema["items"]);
        }
        Self { path, schema }
    }

    /// Returns the message for `error`, and appends any hint to `hints`.
    fn explain(&self, error: &ValidationError, hints: &mut Vec<String>) -> String {
        let can_describe_schema = self.schema["type"].is_string() || self.schema["enum"].is_array();
        match error.kind() {
            Kind::Required { property } => self.missing_field_message(&value::text(property)),
            Kind::AdditionalProperties { unexpected } => {
                let names = &unexpected[..unexpected.len().min(MAX_REPORTED_ERRORS)];
                hints.push(self.undeclared_fields_hint(names));
                let paths: Vec<_> = names.iter().map(|name| self.field_path(name)).collect();
                format!("`{}` is not declared", paths.join("`, `"))
            }
            Kind::Type { .. }
            | Kind::Enum { .. }
            | Kind::Minimum { .. }
            | Kind::Maximum { .. }
            | Kind::MinLength { .. }
            | Kind::MaxLength { .. }
            | Kind::MinItems { .. }
            | Kind::MaxItems { .. }
            | Kind::Pattern { .. }
                if can_describe_schema =>
            {
                self.wrong_value_message(error.instance())
            }
            _ => format!("{}: {}", self.label(), error.masked()),
        }
    }

    fn missing_field_message(&self, name: &str) -> String {
        let field_schema = &self.schema["properties"][name];
        let message = format!("`{}` is missing: it takes {}", self.field_path(name), describe(field_schema));
        match field_schema["description"].as_str() {
            Some(description) => format!("{message} ({description})"),
            None => message,
        }
    }

    fn undeclared_fields_hint(&self, undeclared: &[String]) -> String {
        let declared: Vec<_> = properties(self.schema).map(|(name, _)| name.as_str()).collect();
        let suggestions: Vec<_> = undeclared.iter().filter_map(|name| closest_match(name, &declared)).collect();
        if !suggestions.is_empty() {
            format!("did you mean `{}`?", suggestions.join("`, `"))
        } else if !declared.is_empty() {
            format!("it takes `{}`", declared.join("`, `"))
        } else {
            "it takes no fields".to_owned()
        }
    }

    fn wrong_value_message(&self, actual: &Value) -> String {
        let message = format!("{} takes {}", self.label(), describe(self.schema));
        let actual = actual.to_string();
        // A long value is omitted and not truncated, because the mask would not recognize half of a secret.
        if actual.len() > MAX_QUOTED_VALUE_BYTES || self.schema["writeOnly"] == true {
            return message;
        }
        format!("{message}, not {actual}")
    }

    fn label(&self) -> String {
        if self.path.is_empty() { "the value".to_owned() } else { format!("`{}`", self.path.join(".")) }
    }

    /// Returns the dotted path of one of this part's fields.
    fn field_path(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path.join(".")) }
    }
}
