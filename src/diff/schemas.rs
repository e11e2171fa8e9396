//! Compares JSON Schemas: what would break a caller, and which limits on an argument are looser.

use std::collections::BTreeSet;

use super::change::{Finding, quote};
use crate::value::{self, Value};

const ANNOTATIONS: [&str; 6] = ["description", "title", "examples", "deprecated", "$comment", "$schema"];
const LOWER_BOUNDS: [&str; 5] = ["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 5] = ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"];

pub(super) fn compare_params(before: &Value, after: &Value) -> Vec<Finding> {
    compare_at(before, after, "")
}

fn breaks(what: String) -> Finding {
    Finding::other(format!("would break a caller: {what}"))
}

fn loosens(what: String) -> Finding {
    Finding::widens(format!("accepts more: {what}"))
}

fn keys<'a>(before: &'a Value, after: &'a Value) -> BTreeSet<&'a str> {
    [before, after].into_iter().filter_map(Value::as_object).flatten().map(|(key, _)| key.as_str()).collect()
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

fn requires(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
}

fn compare_at(before: &Value, after: &Value, path: &str) -> Vec<Finding> {
    if before == after {
        return Vec::new();
    }
    let subject = if path.is_empty() { "the arguments".to_owned() } else { quote(path) };
    let mut findings = compare_properties(before, after, path);
    if before.is_boolean() || after.is_boolean() {
        findings.push(loosens(format!("the schema of {subject} is replaced")));
    }
    for keyword in keys(before, after) {
        let (old, new) = (&before[keyword], &after[keyword]);
        if old == new || ANNOTATIONS.contains(&keyword) || ["properties", "required"].contains(&keyword) {
            continue;
        }
        let shown = |value: &Value| if value.is_null() { "none".into() } else { quote(&value.to_string()) };
        let what = format!("the {} of {subject} was {} and is {}", quote(keyword), shown(old), shown(new));
        let is_raised = old.as_f64().zip(new.as_f64()).map(|(old, new)| new > old);
        match (keyword, old, new, is_raised) {
            ("default", ..) => findings.push(Finding::other(format!("has another default for {subject}"))),
            ("items", Value::Object(_), Value::Object(_), _) => {
                findings.extend(compare_at(old, new, &format!("{path}[]")))
            }
            ("enum", Value::Array(old), Value::Array(new), _) => {
                let missing_from = |own: &[Value], other: &[Value]| -> Vec<_> {
                    own.iter().filter(|value| !other.contains(value)).map(shown).collect()
                };
                findings.extend(missing_from(new, old).iter().map(|it| loosens(format!("{subject} may be {it}"))));
                findings.extend(missing_from(old, new).iter().map(|it| breaks(format!("{subject} may not be {it}"))));
            }
            (_, _, _, Some(is_raised)) if LOWER_BOUNDS.contains(&keyword) || UPPER_BOUNDS.contains(&keyword) => {
                findings.push(if is_raised == UPPER_BOUNDS.contains(&keyword) { loosens(what) } else { breaks(what) });
            }
            (_, _, Value::Null, _) => findings.push(loosens(what)),
            ("type", ..) if includes_types(new, old) => findings.push(loosens(what)),
            ("type", ..) | (_, Value::Null, ..) => findings.push(breaks(what)),
            _ => findings.push(Finding::widens(format!("may accept more, or break a caller: {what}"))),
        }
    }
    findings
}

fn includes_types(wider: &Value, types: &Value) -> bool {
    let wider = value::leaves(wider);
    let is_included =
        |name: &&Value| wider.iter().any(|other| other == name || (**name == "integer" && **other == "number"));
    !types.is_null() && value::leaves(types).iter().all(is_included)
}

fn compare_properties(before: &Value, after: &Value, path: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    for name in keys(&before["properties"], &after["properties"]) {
        let path = join(path, name);
        let is_newly_required = requires(after, name) && !requires(before, name);
        if is_newly_required {
            findings.push(breaks(format!("{} is required", quote(&path))));
        }
        match (before["properties"].get(name), after["properties"].get(name)) {
            (Some(old), Some(new)) => {
                if requires(before, name) && !requires(after, name) {
                    findings.push(loosens(format!("{} may be left out", quote(&path))));
                }
                findings.extend(compare_at(old, new, &path));
            }
            (Some(_), None) if after["additionalProperties"] == false => {
                findings.push(breaks(format!("{} is gone", quote(&path))));
            }
            (Some(_), None) => findings.push(loosens(format!("{} is not checked", quote(&path)))),
            (None, _) if is_newly_required => {}
            (None, _) => findings.push(Finding::other(format!("has the new argument {}", quote(&path)))),
        }
    }
    findings
}

/// A caller relies on each field of a result, and on its type.
pub(super) fn compare_returns(before: &Value, after: &Value, path: &str) -> Vec<Finding> {
    let subject = if path.is_empty() { "the result".to_owned() } else { format!("the result's {}", quote(path)) };
    if after.is_null() && !before.is_null() {
        return vec![breaks(format!("{subject} is gone"))];
    }
    if before["type"] != after["type"] && !before["type"].is_null() {
        return vec![breaks(format!("{subject} has another type"))];
    }
    let mut findings = Vec::new();
    for (name, old) in before["properties"].as_object().into_iter().flatten() {
        let (path, new) = (join(path, name), &after["properties"][name]);
        if requires(before, name) && !requires(after, name) && !new.is_null() {
            findings.push(breaks(format!("the result's {} may be missing", quote(&path))));
        }
        findings.extend(compare_returns(old, new, &path));
    }
    if before["items"].is_object() {
        findings.extend(compare_returns(&before["items"], &after["items"], &format!("{path}[]")));
    }
    findings
}
