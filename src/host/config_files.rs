//! `toml`, `yaml` and `json.edit`: reading and writing configuration files, and changing values in them in place.

use std::ops::Range;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use toml_edit::{Document, Item};

use super::Table;
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::value::{self, Map, Value};
use crate::{clock, markdown};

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
    table.budgeted("toml.encode(value: table): string", "TOML text. It cannot contain null.", encode_toml);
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
            value::parse_yaml(text)
        },
    );
    table.budgeted("yaml.encode(value: any): string", "One YAML document.", encode_yaml);
}

/// A YAML 1.1 reader takes `no` for false and `12:30` for 750. yaml_serde does not quote those, and has no option for
/// it, so they get a temporary prefix that needs quotes.
fn encode_yaml(budget: &mut Budget, (mut value,): (Value,)) -> Result<String> {
    value::ensure_no_bytes(&value)?;
    let prefix = format!("#{}", clock::random_hex(8));
    value::rewrite_strings(&mut value, &mut |text| {
        let is_boolean = ["y", "n", "yes", "no", "on", "off"].iter().any(|word| text.eq_ignore_ascii_case(word));
        let may_be_number = text.trim_start_matches(['+', '-', '.']).starts_with(|c: char| c.is_ascii_digit());
        let needs_quotes = is_boolean || matches!(text, "=" | "<<") || (may_be_number && !text.contains('\n'));
        Ok(if needs_quotes { format!("{prefix}{text}") } else { text.to_owned() })
    })?;
    let mut text = budget.text();
    let result = yaml_serde::to_writer(&mut text, &value);
    Ok(text.finish(result.context(|| "cannot write YAML"))?.replace(&prefix, ""))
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

fn encode_toml(budget: &mut Budget, (table,): (Map,)) -> Result<String> {
    let table = Value::from(table);
    value::ensure_no_bytes(&table)?;
    budget.ensure_fits(1, toml_size(&table, 0))?;
    toml_edit::ser::to_string_pretty(&table).map_err(|_| Error::failed("TOML has no null, and no integer over 2^63"))
}

/// Estimates the memory for writing `value`. Each table's header repeats its whole path.
fn toml_size(value: &Value, path_length: usize) -> usize {
    const NODE_BYTES: usize = 250;
    let children: usize = match value {
        Value::Array(items) => items.iter().map(|item| toml_size(item, path_length)).sum(),
        Value::Object(fields) => {
            path_length + fields.iter().map(|(key, field)| toml_size(field, path_length + key.len())).sum::<usize>()
        }
        _ => 0,
    };
    NODE_BYTES + children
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
