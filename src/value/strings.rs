//! Normalizing, truncating and escaping text.

use std::borrow::Cow;

use super::Value;

/// Removes a text file's byte-order mark, and converts its line endings to `\n`.
pub fn normalize_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Returns at most `max_bytes` of `text`, followed by a notice if it was truncated.
pub fn truncate(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}… [cut: {} bytes in all]", &text[..text.floor_char_boundary(max_bytes)], text.len()).into()
}

/// Escapes the characters with which untrusted text could move a terminal's cursor or reorder the text around it.
pub fn escape_control_chars(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escaping) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if needs_escaping(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

fn needs_escaping(c: char) -> bool {
    let is_bidi_control = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    is_bidi_control || (c.is_control() && c != '\n' && c != '\t')
}

/// Formats a CSV cell so that a spreadsheet displays it literally, and never runs it as a formula.
pub fn spreadsheet_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n']) => {
            format!("'{text}")
        }
        other => super::text(other).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncating_keeps_characters_whole() {
        assert_eq!(truncate("aéb", 2), "a… [cut: 4 bytes in all]");
        assert_eq!(truncate("aéb", 4), "aéb");
    }
}
