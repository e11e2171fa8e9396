//! `toml`, `yaml` and `json.edit`: reading configuration files, and changing values in them in place.

use std::ops::Range;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use toml_edit::{Document, Item};

use super::Table;
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::markdown;
use crate::value::{self, Map, Value};

const BOM: char = '\u{feff}';

pub fn register(table: &mut Table) {
    table.budgeted(
        "json.edit(text: string, changes: table): string",
        "Replaces values and keeps the rest of the text as it is. Each key of `changes` is a JSON Pointer, \
         such as `/packages/0/version`.",
        edit_json,
    );
    table.budgeted(
        "toml.decode(text: string): table",
        "The value of TOML text. Dates are strings.",
        |budget, (text,): (String,)| Ok(value::from_toml(parse_toml(budget, &text)?.as_item())),
    );
    table.budgeted(
        "toml.edit(text: string, changes: table): string",
        "As `json.edit`. A new value is a string, a number or a boolean.",
        edit_toml,
    );
    table.budgeted(
        "yaml.decode(text: string): any",
        "The value of one YAML document.",
        |budget, (text,): (String,)| {
            let text = text.trim_start_matches(BOM);
            markdown::ensure_yaml_fits(budget, text)?;
            yaml_serde::from_str::<Value>(text).context(|| "this is not YAML")
        },
    );
}

fn edit_json(budget: &mut Budget, (text, changes): (String, Map)) -> Result<String> {
    budget.ensure_tree_fits(&text, ",[{", 200)?;
    let body = text.trim_start_matches(BOM);
    let bom_length = text.len() - body.len();
    let parsed = jsonc_parser::parse_to_ast(body, &Default::default(), &Default::default());
    let root = parsed.context(|| "this is not JSON")?.value;

    let mut replacements = Vec::new();
    for (pointer, new_value) in &changes {
        let mut node = root.as_ref();
        for key in pointer_keys(pointer)? {
            node = node.and_then(|parent| json_child(parent, &key));
        }
        let range = node.ok_or_else(|| missing_value_error(pointer))?.range();
        replacements.push((range.start + bom_length..range.end + bom_length, new_value.to_string()));
    }
    apply_replacements(&text, replacements)
}

fn json_child<'a>(parent: &'a ast::Value<'a>, key: &str) -> Option<&'a ast::Value<'a>> {
    match parent {
        // Of two fields with the same name, `json.decode` reads the last.
        ast::Value::Object(object) => {
            object.properties.iter().rfind(|field| field.name.as_str() == key).map(|field| &field.value)
        }
        ast::Value::Array(list) => list.elements.get(key.parse::<usize>().ok()?),
        _ => None,
    }
}

fn edit_toml(budget: &mut Budget, (text, changes): (String, Map)) -> Result<String> {
    let document = parse_toml(budget, &text)?;
    let mut replacements = Vec::new();
    for (pointer, new_value) in &changes {
        let mut item = Some(document.as_item());
        for key in pointer_keys(pointer)? {
            item = item.and_then(|parent| toml_child(parent, &key));
        }
        let Some(range) = item.and_then(Item::as_value).and_then(toml_edit::Value::span) else {
            return Err(missing_value_error(pointer));
        };
        let was_single_quoted = text[range.clone()].starts_with('\'');
        let Some(literal) = toml_literal(new_value, was_single_quoted) else {
            return Err(Error::failed(format!("the value for {pointer} is not a string, a number or a boolean")));
        };
        replacements.push((range, literal));
    }
    apply_replacements(&text, replacements)
}

fn toml_child<'a>(parent: &'a Item, key: &str) -> Option<&'a Item> {
    match key.parse::<usize>() {
        Ok(index) if !parent.is_table_like() => parent.get(index),
        _ => parent.get(key),
    }
}

/// Returns a string, a number or a boolean as TOML, and `None` for any other value.
fn toml_literal(value: &Value, prefer_single_quotes: bool) -> Option<String> {
    let needs_escaping = |c: char| c == '\'' || c.is_control();
    match value {
        Value::String(text) if prefer_single_quotes && !text.contains(needs_escaping) => Some(format!("'{text}'")),
        Value::String(text) => Some(toml_edit::Value::from(text).to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn parse_toml<'a>(budget: &Budget, text: &'a str) -> Result<Document<&'a str>> {
    budget.ensure_tree_fits(text, ",=.[{\n", 250)?;
    value::parse_toml(text)
}

/// Returns the keys in a JSON Pointer (RFC 6901).
fn pointer_keys(pointer: &str) -> Result<impl Iterator<Item = String>> {
    let keys = pointer.strip_prefix('/').ok_or_else(|| {
        Error::failed(format!("{pointer:?} is not a JSON Pointer"))
            .hint("begin each key with a slash, as in \"/package/version\"")
    })?;
    Ok(keys.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")))
}

fn missing_value_error(pointer: &str) -> Error {
    Error::failed(format!("there is no value at {pointer}"))
        .hint("only a value that exists can be replaced; list items count from 0, and a slash in a key is `~1`")
}

fn apply_replacements(text: &str, mut replacements: Vec<(Range<usize>, String)>) -> Result<String> {
    replacements.sort_by_key(|(range, _)| range.start);
    let mut edited = String::with_capacity(text.len());
    let mut copied_up_to = 0;
    for (range, replacement) in replacements {
        let unchanged = text
            .get(copied_up_to..range.start)
            .ok_or_else(|| Error::failed("one change's path is inside another's"))?;
        edited.push_str(unchanged);
        edited.push_str(&replacement);
        copied_up_to = range.end;
    }
    edited.push_str(&text[copied_up_to..]);
    Ok(edited)
}
