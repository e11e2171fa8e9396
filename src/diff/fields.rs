//! Compares two declarations field by field, by a table that says which way each field widens.

use std::collections::BTreeSet;

use url::Url;

use super::change::{Finding, quote};
use crate::value::{self, Value, json};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rule {
    /// It is compared elsewhere.
    Ignored,
    /// It has no bearing on access.
    Neutral,
    /// Setting it, changing it or adding an entry widens access. Removing it does not.
    Grant,
    /// Removing it, changing it or removing an entry widens access. Setting it does not.
    Limit,
    /// Any change may widen access.
    Exact,
}

/// The first pattern that matches a field's path decides. `a` matches `a` and `a.b`, `a.` only `a.b`, and the empty
/// pattern anything. Without one, the rule is `Exact`, so that a new field is never overlooked.
pub(super) type Rules = [(&'static str, Rule)];

/// Any other single value may be a secret that was written into a file.
const SHOWN_VALUES: [&str; 10] = [
    "agent",
    "auth.issuer",
    "auth.lifetime",
    "lead",
    "limits",
    "notify",
    "run_as",
    "schedule",
    "timezone",
    "webhook.scheme",
];

fn matches(pattern: &str, path: &str) -> bool {
    path.strip_prefix(pattern)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.') || pattern.is_empty() || pattern.ends_with('.'))
}

pub(super) fn compare(before: &Value, after: &Value, rules: &Rules) -> Vec<Finding> {
    compare_tables(before, after, "", rules)
}

fn compare_tables(before: &Value, after: &Value, prefix: &str, rules: &Rules) -> Vec<Finding> {
    let names: BTreeSet<_> =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    names
        .into_iter()
        .flat_map(|name| compare_field(&before[name], &after[name], &format!("{prefix}{name}"), rules))
        .collect()
}

/// Lua cannot tell an empty list from an empty table.
fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

fn compare_field(before: &Value, after: &Value, path: &str, rules: &Rules) -> Vec<Finding> {
    let rule = rules.iter().find(|(pattern, _)| matches(pattern, path)).map_or(Rule::Exact, |(_, rule)| *rule);
    if before == after || rule == Rule::Ignored || (is_unset(before) && is_unset(after)) {
        return Vec::new();
    }
    let is_directed = matches!(rule, Rule::Grant | Rule::Limit);
    let was_empty_list = *before == json!({}) && *after == true;
    if is_directed && (before.is_array() || after.is_array() || was_empty_list) {
        return compare_lists(before, after, path, rule);
    }
    let is_table = |value: &Value| value.is_object() && value::marked(value, value::marker::FUNCTION).is_none();
    if (is_table(before) || is_unset(before)) && is_table(after) && !is_unset(after) {
        return compare_tables(before, after, &format!("{path}."), rules);
    }
    let (detail, widens) = if is_unset(after) {
        (format!("no longer has {}", quote(path)), rule != Rule::Grant)
    } else {
        let value = shown_value(path, after).map(|value| format!(": {}", quote(&value))).unwrap_or_default();
        let verb = if is_unset(before) { "now has" } else { "has another" };
        (format!("{verb} {}{value}", quote(path)), rule != Rule::Limit || !is_unset(before))
    };
    vec![Finding { detail, widens: widens && rule != Rule::Neutral }]
}

/// `true` stands for a list of everything.
fn compare_lists(before: &Value, after: &Value, path: &str, rule: Rule) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (own, other, verb, widens) in
        [(after, before, "now has", rule == Rule::Grant), (before, after, "no longer has", rule == Rule::Limit)]
    {
        let entries: Vec<_> = match (own, other) {
            (_, Value::Bool(true)) => continue,
            (Value::Bool(true), _) => vec!["everything".to_owned()],
            _ => {
                let others = value::leaves(other);
                value::leaves(own)
                    .into_iter()
                    .filter(|it| !others.contains(it))
                    .map(|it| quote(&value::text(it)))
                    .collect()
            }
        };
        findings.extend(entries.iter().map(|it| Finding { detail: format!("{verb} {it} in {}", quote(path)), widens }));
    }
    findings
}

fn shown_value(path: &str, value: &Value) -> Option<String> {
    if path == "command" {
        return value.as_str()?.split_whitespace().next().map(String::from);
    }
    if path == "url" {
        let url = Url::parse(value.as_str()?).ok()?;
        return Some(format!("{}://{}", url.scheme(), url.host_str()?));
    }
    SHOWN_VALUES.iter().any(|pattern| matches(pattern, path)).then(|| value::text(value).into_owned())
}
