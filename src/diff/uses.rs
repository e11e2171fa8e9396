//! Compares what a tool may touch, entry by entry and as it is written.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use super::change::{Finding, quote};
use crate::catalog::Chain;
use crate::domain::{Origin, Uses};
use crate::value::{self, Value};

/// A field of `uses`, and one of its entries. A flag has none.
type Entry = (String, Option<String>);

pub(super) fn compare(before: Option<&Chain>, after: &Chain) -> Vec<Finding> {
    if before.is_none() && *after.origin() == Origin::BuiltIn {
        return Vec::new();
    }
    let (old, new) = (before.map(entries).unwrap_or_default(), entries(after));
    let mut findings = Vec::new();
    for (own, other, verb, widens) in [(&new, &old, "may now use", true), (&old, &new, "may no longer use", false)] {
        for entry @ (field, text) in own {
            if !other.iter().any(|wider| covers(wider, entry)) {
                let what = text.as_deref().map(|text| format!("{} in ", quote(text))).unwrap_or_default();
                findings.push(Finding { detail: format!("{verb} {what}{}", quote(&format!("uses.{field}"))), widens });
            }
        }
    }
    findings
}

/// Returns those that apply to any `run` of the chain. An override without a `run` replaces those of the next one.
fn entries(chain: &Chain) -> BTreeSet<Entry> {
    let entry_layers = std::iter::successors(Some(chain.top()), |layer| layer.nearest_handler()?.0.base());
    let tables = entry_layers.filter_map(|layer| layer.inherited(|tool| tool.source.declared()["uses"].as_object()));
    let mut entries = BTreeSet::new();
    for (field, declared) in tables.flatten() {
        if *declared == Value::Bool(true) {
            entries.insert((field.clone(), None));
        }
        entries.extend(value::leaves(declared).into_iter().map(|it| (field.clone(), Some(value::text(it).into()))));
    }
    entries
}

fn covers(wider: &Entry, entry: &Entry) -> bool {
    let ((wider_field, Some(prefix)), (field, Some(text))) = (wider, entry) else { return wider == entry };
    if prefix.contains("${") || text.contains("${") || prefix.is_empty() {
        return wider == entry;
    }
    match (wider_field.as_str(), field.as_str()) {
        ("http", "http") | ("browser", "browser") => prefix
            .parse()
            .ok()
            .zip(text.parse().ok())
            .map_or(wider == entry, |(prefix, url)| Uses { http: vec![prefix], ..Uses::default() }.allows_url(&url)),
        ("read" | "write", "read") | ("write", "write") => {
            let stays_inside = |rest: &Path| rest.components().all(|part| part != Component::ParentDir);
            Path::new(text).strip_prefix(prefix).is_ok_and(stays_inside)
        }
        ("email", "email") => wider == entry || prefix.strip_prefix('*').is_some_and(|end| text.ends_with(end)),
        _ => wider == entry,
    }
}
