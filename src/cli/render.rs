//! Renders JSON values as plain text: table cells, tables and lists of fields.

use crate::value::{self, Value, escape_control_chars};

const MAX_COLUMN_WIDTH: usize = 100;

/// Renders a value on one line, truncated to `max_width` characters.
pub fn cell(value: &Value, max_width: usize) -> String {
    let text = match value {
        Value::Null => "-".into(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            items.iter().map(value::text).collect::<Vec<_>>().join(", ").into()
        }
        other => value::text(other),
    };
    let line = escape_control_chars(&text).replace(['\n', '\t'], " ");
    if line.chars().count() <= max_width {
        return line;
    }
    line.chars().take(max_width - 1).chain(['…']).collect()
}

/// Renders the named fields of `rows` in columns under a heading.
pub fn table(rows: &[Value], columns: &[&str]) -> String {
    let heading: Vec<_> = columns.iter().map(|name| name.to_uppercase()).collect();
    let mut lines = vec![heading];
    for row in rows {
        lines.push(columns.iter().map(|name| cell(&row[name], MAX_COLUMN_WIDTH)).collect());
    }
    let column_width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.len()).map(column_width).collect();
    lines.iter().map(|line| table_line(line, &widths)).collect()
}

fn table_line(cells: &[String], widths: &[usize]) -> String {
    let padded: String = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
    format!("{}\n", padded.trim_end())
}

/// Renders an object's fields one below the other, without truncating them.
pub fn fields(value: &Value) -> String {
    match value.as_object() {
        Some(fields) => fields.iter().map(|(name, value)| field(name, value)).collect(),
        None => field("value", value),
    }
}

/// Each line of a multi-line value starts with a bar, so that it cannot pass for another field.
fn field(name: &str, value: &Value) -> String {
    let name = cell(&name.into(), usize::MAX);
    let text = match value.as_str() {
        Some(text) => text.trim_end().to_owned(),
        None => format!("{value:#}"),
    };
    let text = escape_control_chars(&text);
    if !text.contains('\n') {
        return format!("  {name}: {text}\n");
    }
    let lines: String = text.lines().map(|line| format!("    | {line}\n")).collect();
    format!("  {name}:\n{lines}")
}
