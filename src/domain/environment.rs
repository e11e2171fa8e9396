//! Environment variables. A lookup tries the process's environment, then `restricted/.env` if the definition is
//! restricted, and then `.env`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::value::{self, Value};

pub const SMTP_URL_VARIABLE: &str = "SMTP_URL";
pub const SMTP_FROM_VARIABLE: &str = "SMTP_FROM";

pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Default, PartialEq)]
pub struct Environment {
    /// The variables in `.env`.
    pub unrestricted: Arc<Variables>,
    /// The variables in `restricted/.env`.
    pub restricted: Arc<Variables>,
    /// The variables that a test has set. They take precedence over all others.
    pub test_overrides: Arc<Variables>,
    /// Set by `hubrun diff`, which needs no secret. No variable has a value, and definitions keep their fields as written.
    pub is_withheld: bool,
}

impl Environment {
    pub fn get(&self, name: &str, is_restricted: bool) -> Option<String> {
        if self.is_withheld {
            return None;
        }
        if let Some(value) = self.test_overrides.get(name) {
            return Some(value.clone());
        }
        if let Ok(value) = std::env::var(name) {
            return Some(value);
        }
        if is_restricted && let Some(value) = self.restricted.get(name) {
            return Some(value.clone());
        }
        self.unrestricted.get(name).cloned()
    }

    /// Returns a variable that configures hubrun itself. A blank one counts as unset.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.get(name, false).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// Returns the names in the `.env` files, for a program that gets all of them. hubrun's own are left out, since
    /// they include the encryption key.
    pub fn names_for_programs(&self, is_restricted: bool) -> impl Iterator<Item = &String> {
        let restricted = self.restricted.keys().filter(move |_| is_restricted);
        self.unrestricted.keys().chain(restricted).filter(|name| !name.starts_with("HUBRUN_"))
    }

    /// Returns the value of `name` in every source that sets it, regardless of precedence.
    pub fn values_of(&self, name: &str) -> impl Iterator<Item = String> {
        let sources = [&self.test_overrides, &self.restricted, &self.unrestricted];
        let values = sources.into_iter().filter_map(move |variables| variables.get(name).cloned());
        std::env::var(name).into_iter().chain(values)
    }

    /// Replaces `${NAME}` and `${NAME:-default}`. Calls `on_value` with each value that came from a variable.
    pub fn expand(&self, text: &str, is_restricted: bool, mut on_value: impl FnMut(&str)) -> Result<String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after_opening)) = rest.split_once("${")
            && let Some((reference, after)) = after_opening.split_once('}')
        {
            expanded.push_str(before);
            let (name, default) = parse_reference(reference);
            match self.get(name, is_restricted) {
                Some(value) if !value.is_empty() => {
                    on_value(&value);
                    expanded.push_str(&value);
                }
                _ => expanded.push_str(default.ok_or_else(|| unset_variable_error(name))?),
            }
            rest = after;
        }
        Ok(expanded + rest)
    }
}

pub fn refers_to_variable(declared: &Value) -> bool {
    value::leaves(declared).iter().any(|leaf| leaf.as_str().is_some_and(|text| text.contains("${")))
}

/// Splits the text between `${` and `}` into the variable's name and its default.
fn parse_reference(reference: &str) -> (&str, Option<&str>) {
    // Cursor and VS Code write `${env:NAME}`. But `${env:-x}` is the variable `env` with a default.
    let reference = match reference.strip_prefix("env:") {
        Some(rest) if !rest.starts_with('-') => rest,
        _ => reference,
    };
    match reference.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (reference, None),
    }
}

fn unset_variable_error(name: &str) -> Error {
    Error::denied(format!("the variable {name} is not set")).hint(format!("set {name} in .env or in the environment"))
}
