//! The fields that say what a definition may touch, and who may use it.

use std::sync::Arc;

use url::Url;

use super::fields::Fields;
use crate::domain::{Allowlist, ApprovalRule, Condition, Environment, Uses};
use crate::error::{Error, Result};
use crate::value::{self, HumanDuration, List, Value};

/// A variable that is unset or wrong disables the definition, which the error says.
type Read = (Option<Arc<Uses>>, Option<Error>);

/// A script's `uses`.
pub fn uses(outer: &mut Fields, environment: &Environment, restricted: bool) -> Read {
    read(outer, environment, restricted, |lists| Uses {
        http: lists.read("http", prefix),
        tools: lists.read("tools", |entry| Allowlist::new([entry])).into_iter().collect(),
        flows: lists.read("flows", Ok),
        exec: lists.read("exec", Ok),
        agents: lists.read("agents", Ok),
        browser: lists.read("browser", prefix),
        profile: lists.fields.optional("profile"),
        inherit: lists.switch("inherit"),
        web: lists.switch("web"),
        hub_files: lists.switch("hub_files"),
        shell: lists.switch("shell"),
        memory: lists.switch("memory"),
        ..Uses::default()
    })
}

/// An external tool's `uses`.
pub fn of_program(outer: &mut Fields, environment: &Environment, restricted: bool) -> Read {
    read(outer, environment, restricted, |lists| Uses { network: lists.switch("network"), ..Uses::default() })
}

fn read(
    outer: &mut Fields,
    environment: &Environment,
    restricted: bool,
    particular: impl FnOnce(&mut Lists) -> Uses,
) -> Read {
    let Some(mut fields) = outer.inner("uses") else { return (None, None) };
    let mut lists = Lists { fields: &mut fields, environment, restricted, disabled: None };
    let uses = Uses {
        env: lists.read("env", Ok),
        secrets: lists.read("secrets", Ok),
        read: lists.read("read", |folder| Ok(folder.into())),
        write: lists.read("write", |folder| Ok(folder.into())),
        ..particular(&mut lists)
    };
    let disabled = lists.disabled;
    outer.absorb(fields);
    (Some(Arc::new(uses)), disabled)
}

struct Lists<'a, 'f> {
    fields: &'a mut Fields<'f>,
    environment: &'a Environment,
    restricted: bool,
    disabled: Option<Error>,
}

impl Lists<'_, '_> {
    fn switch(&mut self, name: &'static str) -> bool {
        self.fields.optional(name).unwrap_or(false)
    }

    fn read<T>(&mut self, name: &'static str, parse: impl Fn(String) -> Result<T>) -> Vec<T> {
        let mut entries = Vec::new();
        for written in self.fields.list(name).unwrap_or_default() {
            let expanded = self.environment.expand(&written, self.restricted, |_| {});
            let parse = |entry: String| parse(entry).map_err(|error| error.about(&written));
            match expanded.and_then(|entry| (!entry.is_empty()).then(|| parse(entry)).transpose()) {
                Ok(entry) => entries.extend(entry),
                Err(error) if written.contains("${") => {
                    self.disabled
                        .get_or_insert(error.with_kind(crate::error::ErrorKind::Denied).at(self.fields.place_of(name)));
                }
                Err(error) => self.fields.refuse(name, error),
            }
        }
        entries
    }
}

fn prefix(entry: String) -> Result<Url> {
    let url = Url::parse(&entry)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('*'));
    url.ok_or_else(|| {
        Error::invalid("this is not the start of a URL")
            .hint("write one such as \"https://api.example.com/v1\", with no wildcard")
    })
}

/// The permissions in `restricted`, after that of the file. `false` adds none, and takes none away.
pub fn restricted(fields: &mut Fields, of_file: Option<String>) -> Vec<String> {
    let named = fields.parsed("restricted", |written: Value| match written {
        Value::Bool(false) => Ok(Vec::new()),
        Value::String(one) => Ok(vec![permission(one)?]),
        Value::Bool(true) => Err(Error::invalid("name the permission that it needs, such as \"finance\"")),
        several => value::decode::<List<String>>(several)?.0.into_iter().map(permission).collect(),
    });
    of_file.into_iter().chain(named.unwrap_or_default()).collect()
}

fn permission(name: String) -> Result<String> {
    if name.is_empty() || name.contains(char::is_whitespace) {
        return Err(Error::invalid(format!("{name:?} cannot be a permission: it is one word, such as \"finance\"")));
    }
    Ok(name)
}

/// `true` is short for an approval with no fields. Only a script can give a `when`.
pub fn approval(outer: &mut Fields, when: Option<Arc<dyn Condition>>) -> Option<ApprovalRule> {
    let plain = ApprovalRule { by: None, within: ApprovalRule::DEFAULT_WITHIN, when: None };
    if outer.peek("approval").is_some_and(Value::is_boolean) {
        return outer.optional::<bool>("approval")?.then_some(plain);
    }
    let mut fields = outer.inner("approval")?;
    let approval = ApprovalRule {
        by: fields.parsed("by", permission),
        within: fields.optional::<HumanDuration>("within").map_or(plain.within, |within| within.0),
        when: when.filter(|_| fields.function("when")),
    };
    outer.absorb(fields);
    Some(approval)
}
