//! Markdown files with front matter.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::budget::Budget;
use crate::error::{Error, Location, Result};
use crate::value::{self, ByteSize, Map, Value};

/// The front matter's fields, named in lower case, and the text below it.
pub fn split<'a>(path: &str, text: &'a str) -> Result<(Map, &'a str)> {
    split_within(&Budget::new(ByteSize::megabytes(128)), path, text)
}

pub fn split_within<'a>(budget: &Budget, path: &str, text: &'a str) -> Result<(Map, &'a str)> {
    let (head, body) = match text.trim_start().strip_prefix("---") {
        Some(rest) => {
            rest.split_once("\n---").ok_or_else(|| Error::invalid("the front matter has no closing `---`"))?
        }
        None => ("", text),
    };
    let head: String = head.split('\n').map(quote_prose).collect();
    ensure_room_for_yaml(budget, &head)?;
    let fields = yaml_serde::from_str::<Option<Map>>(&head).map_err(|error| {
        Error::invalid(format!("the front matter is not YAML: {error}"))
            .at(Location::new(path, error.location().map(|location| location.line())))
            .hint("put a value that has `*` or `:` in it in quotes")
    })?;
    let lower = |name: String| if name == "mcpServers" { name } else { name.to_lowercase() };
    Ok((fields.into_iter().flatten().map(|(name, value)| (lower(name), value)).collect(), body.trim()))
}

/// The parser first reads all events into memory, and an alias then repeats what it names.
pub fn ensure_room_for_yaml(budget: &Budget, text: &str) -> Result<()> {
    budget.ensure_room_for_tree(text, ",:[{\n", 150)?;
    if text.contains('*') { budget.ensure_room_for_document(yaml_serde::Deserializer::from_str(text)) } else { Ok(()) }
}

/// A description is prose, and often has a colon in it that YAML would not take.
fn quote_prose(line: &str) -> String {
    match line.split_once(": ").map(|(key, text)| (key, text.trim())) {
        Some((key, text))
            if key.eq_ignore_ascii_case("description")
                && text.starts_with(char::is_alphanumeric)
                && text.contains(": ") =>
        {
            format!("{key}: {}\n", Value::from(text))
        }
        _ => format!("{line}\n"),
    }
}

/// Front matter that is not at the top would be taken for prose, and its guards and checks lost.
pub fn reject_misplaced(path: &str, text: &str, known: &[&str]) -> Result<()> {
    let lines: Vec<_> = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty()).collect();
    let opens = |pair: &&[(usize, &str)]| {
        let key = pair[1].1.split_once(':').map(|(key, _)| key.to_lowercase());
        pair[0].1.chars().all(|c| "-–—".contains(c)) && key.is_some_and(|key| known.contains(&key.as_str()))
    };
    let before_code = lines.split(|(_, line)| line.starts_with("```")).next().unwrap_or_default();
    match before_code.windows(2).find(opens).filter(|_| !text.trim_start().starts_with("---")) {
        Some(pair) => Err(Error::invalid("this looks like front matter, but the file does not begin with `---`")
            .at(Location::new(path, pair[0].0))
            .hint("move it to the very top, between two lines of `---`")),
        None => Ok(()),
    }
}

pub fn line_of(text: &str, field: &str) -> Option<usize> {
    let is_key = |line: &str| line.split_once(':').is_some_and(|(key, _)| key.trim().eq_ignore_ascii_case(field));
    text.lines().position(is_key).map(|index| index + 1)
}

pub fn reject_unknown(path: &str, text: &str, fields: &Map, known: &[&str]) -> Result<()> {
    reject_misplaced(path, text, known)?;
    let Some(name) = fields.keys().find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
    let error =
        Error::invalid(format!("the front matter has no field `{name}`")).at(Location::new(path, line_of(text, name)));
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
    // YAML reads the item `- Error: denied` as a map.
    let as_written = |item: &Value| match item.as_object().and_then(|map| map.iter().next()) {
        Some((key, Value::Null)) => format!("{key}:"),
        Some((key, text)) => format!("{key}: {}", value::text(text)),
        None => value::text(item).into_owned(),
    };
    items.filter(|item| !item.is_null()).map(as_written).collect()
}

/// A heading's level, and its title in lower case.
pub fn heading(line: &str) -> Option<(usize, String)> {
    let title = line.trim_start().trim_start_matches('#');
    let level = line.trim_start().len() - title.len();
    (level > 1 || level == 1 && title.starts_with(' '))
        .then(|| (level, title.trim().trim_end_matches(':').to_lowercase()))
}

/// The text under a heading, up to the next one of its level or above, or one with the title `until`.
pub fn section(body: &str, title: &str, until: &str) -> Option<String> {
    let (mut lines, mut in_code) = (body.lines(), false);
    let (level, _) = lines.by_ref().filter_map(heading).find(|(_, text)| text == title)?;
    let under = lines.take_while(|line| {
        in_code ^= line.starts_with("```");
        in_code || heading(line).is_none_or(|(other, text)| other > level && text != until)
    });
    Some(under.collect::<Vec<_>>().join("\n").trim().to_owned()).filter(|text| !text.is_empty())
}

#[derive(serde::Serialize)]
pub struct Heading {
    level: usize,
    text: String,
    line: usize,
    last_line: usize,
}

/// The headings that are not inside another block.
pub fn headings(text: &str) -> Vec<Heading> {
    let text = text.trim_start_matches('\u{feff}');
    let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line_at = |offset: usize| line_ends.partition_point(|end| *end < offset) + 1;

    let mut headings = Vec::new();
    let mut current = None;
    let mut depth = 0;
    for (event, range) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { level, .. }) if depth == 0 => {
                current = Some(Heading {
                    level: level as usize,
                    text: String::new(),
                    line: line_at(range.start),
                    last_line: line_at(range.end - 1),
                });
            }
            Event::End(TagEnd::Heading(_)) if depth == 0 => headings.extend(current.take()),
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            Event::Text(words) | Event::Code(words) if let Some(heading) = &mut current => heading.text += &*words,
            Event::SoftBreak if let Some(heading) = &mut current => heading.text.push(' '),
            _ => {}
        }
    }
    headings
}
