//! The `uses` field, which says what a definition may touch.

use std::sync::Arc;

use regex::Regex;
use url::Url;

use super::fields::Fields;
use crate::domain::{Allowlist, Environment, Uses};
use crate::error::{Error, ErrorKind, Result};

#[derive(Default)]
pub struct DeclaredUses {
    pub uses: Option<Arc<Uses>>,
    /// Why the definition is disabled: an entry refers to a variable that is unset or has an invalid value.
    pub disabled: Option<Error>,
}

pub fn read_script_uses(parent: &mut Fields, environment: &Environment, is_restricted: bool) -> DeclaredUses {
    read_uses(parent, environment, is_restricted, |reader| Uses {
        http: reader.list("http", parse_url_prefix),
        tools: reader.list("tools", |entry| Allowlist::new([entry])).into_iter().collect(),
        flows: reader.list("flows", Ok),
        exec: reader.list("exec", Ok),
        agents: reader.list("agents", Ok),
        signals: reader.list("signals", parse_key_pattern),
        email: reader.list("email", parse_address_pattern),
        sql: reader.list("sql", Ok),
        browser: reader.list("browser", parse_url_prefix),
        profile: reader.fields.optional("profile"),
        inherit: reader.flag("inherit"),
        web: reader.flag("web"),
        hub_files: reader.flag("hub_files"),
        shell: reader.flag("shell"),
        memory: reader.flag("memory"),
        ..Uses::default()
    })
}

pub fn read_external_tool_uses(parent: &mut Fields, environment: &Environment, is_restricted: bool) -> DeclaredUses {
    read_uses(parent, environment, is_restricted, |reader| Uses { network: reader.flag("network"), ..Uses::default() })
}

/// Reads the fields that scripts and external tools share. `read_other_fields` reads the rest.
fn read_uses(
    parent: &mut Fields,
    environment: &Environment,
    is_restricted: bool,
    read_other_fields: impl FnOnce(&mut UsesReader) -> Uses,
) -> DeclaredUses {
    let Some(mut fields) = parent.nested("uses") else { return DeclaredUses::default() };
    let mut reader = UsesReader { fields: &mut fields, environment, is_restricted, disabled: None };
    let uses = Uses {
        env: reader.list("env", Ok),
        secrets: reader.list("secrets", Ok),
        read: reader.list("read", |folder| Ok(folder.into())),
        write: reader.list("write", |folder| Ok(folder.into())),
        ..read_other_fields(&mut reader)
    };
    let disabled = reader.disabled;
    parent.finish_nested(fields);
    DeclaredUses { uses: Some(Arc::new(uses)), disabled }
}

struct UsesReader<'a, 'f> {
    fields: &'a mut Fields<'f>,
    environment: &'a Environment,
    /// A restricted definition also sees the variables in `restricted/.env`.
    is_restricted: bool,
    disabled: Option<Error>,
}

impl UsesReader<'_, '_> {
    fn flag(&mut self, name: &'static str) -> bool {
        self.fields.optional(name).unwrap_or(false)
    }

    /// Expands the variables in each entry and parses it. An entry that expands to nothing is skipped.
    fn list<T>(&mut self, name: &'static str, parse: impl Fn(String) -> Result<T>) -> Vec<T> {
        let mut entries = Vec::new();
        for declared in self.fields.list(name).unwrap_or_default() {
            let parsed = match self.environment.expand(&declared, self.is_restricted, |_| {}) {
                Ok(expanded) if expanded.is_empty() => continue,
                Ok(expanded) => parse(expanded).map_err(|error| error.about(&declared)),
                Err(error) => Err(error),
            };
            match parsed {
                Ok(entry) => entries.push(entry),
                Err(error) if declared.contains("${") => {
                    let error = error.with_kind(ErrorKind::Denied).at(self.fields.location_of(name));
                    self.disabled.get_or_insert(error);
                }
                Err(error) => self.fields.reject(name, error),
            }
        }
        entries
    }
}

/// A `*` stands for any text, and nothing else is special.
fn parse_key_pattern(entry: String) -> Result<Regex> {
    let pattern = Vec::from_iter(entry.split('*').map(regex::escape)).join(".*");
    Regex::new(&format!("(?s)^{pattern}$")).map_err(|_| Error::invalid("this pattern is too long"))
}

fn parse_address_pattern(entry: String) -> Result<Regex> {
    if entry != "*" && !entry.contains('@') {
        return Err(
            Error::invalid("this is not an address").hint("write one such as \"*@shop.example\", or \"*\" for any")
        );
    }
    parse_key_pattern(entry.trim().to_lowercase())
}

fn parse_url_prefix(entry: String) -> Result<Url> {
    match Url::parse(&entry) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && !url.authority().contains('*') => Ok(url),
        _ => Err(Error::invalid("this is not the start of a URL")
            .hint("write one such as \"https://api.example.com/v1\", with no wildcard")),
    }
}
