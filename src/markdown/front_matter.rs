//! The YAML front matter at the top of a Markdown file.

use super::prose::quote_prose;
use crate::budget::Budget;
use crate::error::{Error, Location, Result};
use crate::value::{self, ByteSize, Map, Value};

const DEFAULT_MEMORY_LIMIT: ByteSize = ByteSize::megabytes(128);

/// Returns the front matter's fields, with their names in lower case, and the body below it.
pub fn split_front_matter<'a>(path: &str, text: &'a str) -> Result<(Map, &'a str)> {
    split_with_budget(&Budget::new(DEFAULT_MEMORY_LIMIT), path, text)
}

/// Like [`split_front_matter`], with the given memory budget.
pub fn split_with_budget<'a>(budget: &Budget, path: &str, text: &'a str) -> Result<(Map, &'a str)> {
    let (front_matter, body) = match text.trim_start().strip_prefix("---") {
        Some(rest) => {
            rest.split_once("\n---").ok_or_else(|| Error::invalid("the front matter has no closing `---`"))?
        }
        None => ("", text),
    };
    let yaml = quote_prose(front_matter);
    ensure_yaml_fits(budget, &yaml)?;
    let fields = yaml_serde::from_str::<Option<Map>>(&yaml).map_err(|error| {
        Error::invalid(format!("the front matter is not YAML: {error}"))
            .at(Location::new(path, error.location().map(|location| location.line())))
            .hint("put a value that has `*` or `:` in it in quotes")
    })?;
    let fields = fields.into_iter().flatten().map(|(name, value)| (normalize_field_name(name), value)).collect();
    Ok((fields, body.trim()))
}

fn normalize_field_name(name: String) -> String {
    if name == "mcpServers" { name } else { name.to_lowercase() }
}

/// Checks the memory for parsing YAML. The parser first buffers all events, and each alias then copies its anchor.
pub fn ensure_yaml_fits(budget: &Budget, text: &str) -> Result<()> {
    budget.ensure_tree_fits(text, ",:[{\n", 150)?;
    let may_have_alias = text.contains('*');
    if may_have_alias {
        budget.ensure_document_fits(yaml_serde::Deserializer::from_str(text))?;
    }
    Ok(())
}

/// Fails if the file has front matter that is not at the top. It would be read as prose, and its guards and checks
/// would be lost. It is recognized as a line of dashes followed by a known field, before the first code block.
pub fn reject_misplaced(path: &str, text: &str, known_fields: &[&str]) -> Result<()> {
    if text.trim_start().starts_with("---") {
        return Ok(());
    }
    let is_dashes = |line: &str| line.chars().all(|c| "-–—".contains(c));
    let is_known_field =
        |line: &str| line.split_once(':').is_some_and(|(key, _)| known_fields.contains(&key.to_lowercase().as_str()));

    let mut preceding_dashes = None;
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if line.is_empty() {
            continue;
        }
        if line.starts_with("```") {
            break;
        }
        if let Some(line_number) = preceding_dashes
            && is_known_field(line)
        {
            return Err(Error::invalid("this looks like front matter, but the file does not begin with `---`")
                .at(Location::new(path, Some(line_number)))
                .hint("move it to the very top, between two lines of `---`"));
        }
        preceding_dashes = is_dashes(line).then_some(index + 1);
    }
    Ok(())
}

/// Fails if the front matter is misplaced or has a field that is not known.
pub fn reject_unknown(path: &str, text: &str, fields: &Map, known_fields: &[&str]) -> Result<()> {
    reject_misplaced(path, text, known_fields)?;
    let Some(name) = fields.keys().find(|name| !known_fields.contains(&name.as_str())) else { return Ok(()) };
    Err(Error::invalid(format!("the front matter has no field `{name}`"))
        .at(Location::new(path, line_of(text, name)))
        .suggest(name, known_fields)
        .hint(format!("its fields are `{}`", known_fields.join("`, `"))))
}

/// Returns the number of the first line that sets `field`, counting from 1.
pub fn line_of(text: &str, field: &str) -> Option<usize> {
    let sets_field = |line: &str| line.split_once(':').is_some_and(|(key, _)| key.trim().eq_ignore_ascii_case(field));
    text.lines().position(sets_field).map(|index| index + 1)
}

/// Reads a boolean field. It accepts words such as `no` and `off`, which YAML 1.2 reads as text.
pub fn flag(field: &Value) -> Option<bool> {
    match value::text(field).to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Reads a field that is a list of strings, or a single one.
pub fn list(field: Option<&Value>) -> Vec<String> {
    let items = match field {
        None => &[],
        Some(Value::Array(items)) => items.as_slice(),
        Some(item) => std::slice::from_ref(item),
    };
    items.iter().filter(|item| !item.is_null()).map(item_text).collect()
}

/// Restores the text of a list item. YAML reads an item such as `- Error: denied` as a map.
fn item_text(item: &Value) -> String {
    match item.as_object().and_then(|map| map.iter().next()) {
        Some((key, Value::Null)) => format!("{key}:"),
        Some((key, text)) => format!("{key}: {}", value::text(text)),
        None => value::text(item).into_owned(),
    }
}
