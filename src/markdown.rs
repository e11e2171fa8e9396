//! Markdown files with front matter.

use crate::error::{Error, Place, Result};
use crate::value::{self, Map, Value};

/// The front matter's fields, named in lower case, and the text below it.
pub fn split<'a>(path: &str, text: &'a str) -> Result<(Map, &'a str)> {
    let (head, body) = match text.trim_start().strip_prefix("---") {
        Some(rest) => {
            rest.split_once("\n---").ok_or_else(|| Error::invalid("the front matter has no closing `---`"))?
        }
        None => ("", text),
    };
    let fields = yaml_serde::from_str::<Option<Map>>(head).map_err(|error| {
        Error::invalid(format!("the front matter is not YAML: {error}"))
            .at(Place::new(path, error.location().map(|place| place.line())))
            .hint("put a value that has `*` or `:` in it in quotes")
    })?;
    let lower = |name: String| if name == "mcpServers" { name } else { name.to_lowercase() };
    Ok((fields.into_iter().flatten().map(|(name, value)| (lower(name), value)).collect(), body.trim()))
}

pub fn line_of(text: &str, field: &str) -> Option<usize> {
    let is_key = |line: &str| line.split_once(':').is_some_and(|(key, _)| key.trim().eq_ignore_ascii_case(field));
    text.lines().position(is_key).map(|index| index + 1)
}

pub fn refuse_unknown(path: &str, text: &str, fields: &Map, known: &[&str]) -> Result<()> {
    let Some(name) = fields.keys().find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
    let error =
        Error::invalid(format!("the front matter has no field `{name}`")).at(Place::new(path, line_of(text, name)));
    Err(error.suggest(name, known).hint(format!("its fields are `{}`", known.join("`, `"))))
}

/// YAML 1.2 reads `no` and `off` as text.
pub fn flag(written: &Value) -> Option<bool> {
    match value::text(written).to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// A list, or one item alone.
pub fn list(written: Option<&Value>) -> Vec<String> {
    let items = written.into_iter().flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), Vec::as_slice));
    items.filter(|item| !item.is_null()).map(|item| value::text(item).into_owned()).collect()
}

/// The text under a heading, up to the next one of its level or above.
pub fn section(body: &str, title: &str) -> Option<String> {
    let heading = |line: &str| {
        let level = line.bytes().take_while(|byte| *byte == b'#').count();
        (level > 0).then(|| (level, line[level..].trim().trim_end_matches(':').to_lowercase()))
    };
    let (mut lines, mut in_code) = (body.lines(), false);
    let (level, _) = lines.by_ref().filter_map(heading).find(|(_, text)| text == title)?;
    let under = lines.take_while(|line| {
        in_code ^= line.starts_with("```");
        in_code || heading(line).is_none_or(|(other, _)| other > level)
    });
    Some(under.collect::<Vec<_>>().join("\n").trim().to_owned()).filter(|text| !text.is_empty())
}
