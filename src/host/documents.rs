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
        |budget, (text,): (String,)| Ok(from_toml(parse_toml(budget, &text)?.as_item())),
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
            markdown::ensure_room_for_yaml(budget, text)?;
            yaml_serde::from_str::<Value>(text).context(|| "this is not YAML")
        },
    );
}

fn edit_json(budget: &mut Budget, (text, changes): (String, Map)) -> Result<String> {
    budget.ensure_room_for_tree(&text, ",[{", 200)?;
    let body = text.trim_start_matches(BOM);
    let offset = text.len() - body.len();
    let parsed = jsonc_parser::parse_to_ast(body, &Default::default(), &Default::default());
    let root = parsed.context(|| "this is not JSON")?.value;

    let mut replacements = Vec::new();
    for (pointer, new) in &changes {
        let mut found = root.as_ref();
        for key in keys_of(pointer)? {
            found = match found {
                // Of two fields with one name, `json.decode` reads the last.
                Some(ast::Value::Object(object)) => {
                    object.properties.iter().rfind(|field| field.name.as_str() == key).map(|field| &field.value)
                }
                Some(ast::Value::Array(list)) => key.parse().ok().and_then(|index: usize| list.elements.get(index)),
                _ => None,
            };
        }
        let range = found.ok_or_else(|| no_value(pointer))?.range();
        replacements.push((range.start + offset..range.end + offset, new.to_string()));
    }
    splice(&text, replacements)
}

fn edit_toml(budget: &mut Budget, (text, changes): (String, Map)) -> Result<String> {
    let document = parse_toml(budget, &text)?;
    let mut replacements = Vec::new();
    for (pointer, new) in &changes {
        let mut found = Some(document.as_item());
        for key in keys_of(pointer)? {
            found = found.and_then(|item| match key.parse::<usize>() {
                Ok(index) if !item.is_table_like() => item.get(index),
                _ => item.get(&key),
            });
        }
        let range = found.and_then(Item::as_value).and_then(toml_edit::Value::span).ok_or_else(|| no_value(pointer))?;
        let is_single_quoted = text[range.clone()].starts_with('\'');
        let written = match new {
            Value::String(new) if is_single_quoted && !new.contains(|c: char| c == '\'' || c.is_control()) => {
                format!("'{new}'")
            }
            Value::String(new) => toml_edit::Value::from(new).to_string(),
            Value::Number(_) | Value::Bool(_) => new.to_string(),
            _ => return Err(Error::failed(format!("the value for {pointer} is not a string, a number or a boolean"))),
        };
        replacements.push((range, written));
    }
    splice(&text, replacements)
}

fn parse_toml<'a>(budget: &Budget, text: &'a str) -> Result<Document<&'a str>> {
    budget.ensure_room_for_tree(text, ",=.[{\n", 250)?;
    Document::parse(text).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = text.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1;
        Error::failed(format!("this is not TOML: {} at line {line}", error.message()))
    })
}

fn from_toml(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key, from_toml(item))).collect();
    }
    match item.as_value() {
        Some(toml_edit::Value::String(text)) => text.value().as_str().into(),
        Some(toml_edit::Value::Integer(integer)) => (*integer.value()).into(),
        Some(toml_edit::Value::Float(float)) => value::number(*float.value()).into(),
        Some(toml_edit::Value::Boolean(flag)) => (*flag.value()).into(),
        Some(toml_edit::Value::Datetime(time)) => time.value().to_string().into(),
        // An array, of values or of tables.
        _ => (0..).map_while(|index| item.get(index)).map(from_toml).collect(),
    }
}

/// The keys in a JSON Pointer (RFC 6901).
fn keys_of(pointer: &str) -> Result<impl Iterator<Item = String>> {
    let keys = pointer.strip_prefix('/').ok_or_else(|| {
        Error::failed(format!("{pointer:?} is not a JSON Pointer"))
            .hint("begin each key with a slash, as in \"/package/version\"")
    })?;
    Ok(keys.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")))
}

fn no_value(pointer: &str) -> Error {
    Error::failed(format!("there is no value at {pointer}"))
        .hint("only a value that exists can be replaced; list items count from 0, and a slash in a key is `~1`")
}

fn splice(text: &str, mut replacements: Vec<(Range<usize>, String)>) -> Result<String> {
    replacements.sort_by_key(|(range, _)| range.start);
    let mut edited = String::with_capacity(text.len());
    let mut done = 0;
    for (range, new) in replacements {
        let kept = text.get(done..range.start).ok_or_else(|| Error::failed("one change lies inside another"))?;
        edited.push_str(kept);
        edited.push_str(&new);
        done = range.end;
    }
    edited.push_str(&text[done..]);
    Ok(edited)
}
