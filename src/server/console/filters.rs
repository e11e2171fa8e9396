//! The filters that templates use to put values into words.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use minijinja::{Environment, State};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::markdown;
use crate::load::BUILT_IN_PREFIX;
use crate::script::Language;
use crate::value::{Value, escape_control_chars, json};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'@');
const MAX_TABLE_COLUMNS: usize = 30;

pub fn register(templates: &mut Environment) {
    templates.add_filter("shown", |value: minijinja::Value| display_value(&json!(value)));
    templates.add_filter("brief", |value: minijinja::Value| brief(&json!(value)));
    templates.add_filter("columns", |rows: minijinja::Value| columns(&json!(rows)));
    templates.add_filter("markdown", |text: &str| minijinja::Value::from_safe_string(markdown::to_html(text)));
    templates.add_filter("segment", path_segment);
    templates.add_filter("source_address", source_address);
    templates.add_filter("sentence", sentence);
    templates.add_filter("local_time", local_time);
    templates.add_filter("took", took);
    templates.add_filter("counted", counted);
}

/// Shows text as it is, and any other value as JSON. Control characters are escaped, since some reorder nearby text.
pub fn display_value(value: &Value) -> String {
    let text = match value {
        Value::String(text) => text.clone(),
        other => format!("{other:#}"),
    };
    escape_control_chars(&text).into_owned()
}

/// Returns the start of a value on one line.
fn brief(value: &Value) -> String {
    let text = match value {
        Value::Object(fields) => Vec::from_iter(fields.iter().map(|(name, field)| format!("{name}={field}"))).join(" "),
        other => crate::value::text(other).into_owned(),
    };
    escape_control_chars(&format!("{text:.200}")).into_owned()
}

/// Returns the columns of a list of objects. Any other value has none.
fn columns(rows: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for row in rows.as_array().into_iter().flatten() {
        let Some(fields) = row.as_object() else { return Vec::new() };
        for name in fields.keys() {
            if !names.contains(name) {
                names.push(name.clone());
            }
            if names.len() > MAX_TABLE_COLUMNS {
                return Vec::new();
            }
        }
    }
    names
}

pub fn path_segment(text: &str) -> String {
    utf8_percent_encode(text, SEGMENT).to_string()
}

/// Returns the address of a place such as `tools/stock.lua:12` or `tools/stock.lua@VERSION`, if it is in one of the hub's own scripts.
fn source_address(place: &str) -> Option<String> {
    let mut parts = place.split(':');
    let file = parts
        .next()?
        .split('@')
        .next()
        .filter(|file| Language::of(file).is_some() && !file.starts_with(BUILT_IN_PREFIX))?;
    Some(format!("/source?file={}#L{}", path_segment(file), parts.next().unwrap_or("1")))
}

fn sentence(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// Shows a time in the page's zone.
fn local_time(state: &State, time: &str) -> String {
    let name = state.lookup("me").and_then(|me| me.get_attr("zone").ok());
    let zone = name.and_then(|name| TimeZone::get(name.as_str()?).ok()).unwrap_or(TimeZone::UTC);
    let format = |time: Timestamp| time.to_zoned_datetime(zone).strftime("%Y-%m-%d %H:%M:%S").to_string();
    time.parse().map_or_else(|_| time.to_owned(), format)
}

fn took(milliseconds: Option<f64>) -> String {
    let Some(ms) = milliseconds.map(f64::abs) else { return String::new() };
    match ms {
        ..10.0 => format!("{ms:.1} ms"),
        ..1000.0 => format!("{ms:.0} ms"),
        ..120_000.0 => format!("{:.1} s", ms / 1000.0),
        ..7_200_000.0 => format!("{:.0} min", ms / 60_000.0),
        ..172_800_000.0 => format!("{:.0} h", ms / 3_600_000.0),
        _ => format!("{:.0} days", ms / 86_400_000.0),
    }
}

/// Returns "1 call" or "1,200 calls".
fn counted(count: u64, noun: &str) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let plural = if count == 1 || noun.is_empty() { "" } else { "s" };
    format!("{} {noun}{plural}", groups.join(",")).trim_end().to_owned()
}
