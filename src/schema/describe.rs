//! Says in words what a field takes, and how a value falls short.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};

use crate::error::{Error, closest_match};
use crate::value::{self, Value};

const MISTAKES_SHOWN: usize = 8;
const LONGEST_VALUE_SHOWN: usize = 60;

/// For example "an integer, at least 1".
pub fn describe(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return format!("one of {}", choices.iter().map(value::text).collect::<Vec<_>>().join(", "));
    }
    let mut words = match schema["type"].as_str() {
        Some("array") => "a list".to_owned(),
        Some("boolean") => "true or false".to_owned(),
        Some(name @ ("integer" | "object")) => format!("an {name}"),
        Some(name) => format!("a {name}"),
        None => "a value".to_owned(),
    };
    for (keyword, before, after) in [
        ("minimum", "at least ", ""),
        ("maximum", "at most ", ""),
        ("minLength", "at least ", " characters"),
        ("maxLength", "at most ", " characters"),
        ("minItems", "at least ", " items"),
        ("maxItems", "at most ", " items"),
        ("pattern", "matching ", ""),
    ] {
        if let Some(bound) = schema.get(keyword) {
            words += &format!(", {before}{}{after}", value::text(bound));
        }
    }
    words
}

pub fn mistakes(schema: &Value, validator: &Validator, value: &Value) -> Error {
    let mut hints = Vec::new();
    let found: Vec<_> =
        validator.iter_errors(value).take(MISTAKES_SHOWN).map(|error| mistake(schema, &error, &mut hints)).collect();
    Error::invalid(found.join("; ")).with_hints(hints)
}

fn mistake(root: &Value, error: &ValidationError, hints: &mut Vec<String>) -> String {
    let pointer = error.instance_path().to_string();
    let steps: Vec<_> = pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
    let schema = steps.iter().fold(root, |schema, step| schema["properties"].get(step).unwrap_or(&schema["items"]));
    let path = |last: &str| steps.iter().map(String::as_str).chain([last]).collect::<Vec<_>>().join(".");
    let subject = if steps.is_empty() { "the value".to_owned() } else { format!("`{}`", steps.join(".")) };
    match error.kind() {
        Kind::Required { property } => {
            let name = value::text(property);
            let wanted = &schema["properties"][name.as_ref()];
            let about = wanted["description"].as_str().map(|text| format!(" ({text})")).unwrap_or_default();
            format!("`{}` is missing: it takes {}{about}", path(&name), describe(wanted))
        }
        Kind::AdditionalProperties { unexpected } => {
            let known: Vec<_> =
                schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
            let unexpected = &unexpected[..unexpected.len().min(MISTAKES_SHOWN)];
            let near: Vec<_> = unexpected.iter().filter_map(|name| closest_match(name, &known)).collect();
            hints.push(match (near.is_empty(), known.is_empty()) {
                (false, _) => format!("did you mean `{}`?", near.join("`, `")),
                (true, false) => format!("it takes `{}`", known.join("`, `")),
                (true, true) => "it takes no fields".to_owned(),
            });
            let names: Vec<_> = unexpected.iter().map(|name| path(name)).collect();
            format!("`{}` is not declared", names.join("`, `"))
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
            if schema["type"].is_string() || schema["enum"].is_array() =>
        {
            // A long value is left out, not cut: the masker would not know half of a secret.
            let given = error.instance().to_string();
            let shown = given.len() <= LONGEST_VALUE_SHOWN && schema["writeOnly"] != true;
            format!(
                "{subject} takes {}{}",
                describe(schema),
                if shown { format!(", not {given}") } else { String::new() }
            )
        }
        _ => format!("{subject}: {}", error.masked()),
    }
}
