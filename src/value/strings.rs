//! Normalizing, truncating and escaping text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Value;

/// Removes a text file's byte-order mark, and converts its line endings to `\n`.
pub fn normalize_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Removes a byte-order mark from JSON, and replaces each escape for half of a surrogate pair. JavaScript writes one when
/// it cuts a string within an emoji, and serde_json refuses it.
pub fn clean_json(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})";
        Regex::new(pattern).expect("it is valid")
    });
    let text = text.trim_start_matches('\u{feff}');
    if !text.contains("\\ud") && !text.contains("\\uD") {
        return text.into();
    }
    ESCAPE.replace_all(text, |found: &Captures| if found.get(1).is_some() { "\\ufffd" } else { &found[0] }.to_owned())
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
        Value::String(text) if could_be_formula(text) => format!("'{text}"),
        other => super::text(other).into_owned(),
    }
}

fn could_be_formula(text: &str) -> bool {
    // With a plus sign it needs decimals, or it could be a phone number, which a spreadsheet would strip of its sign.
    static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
        let digits = r"\p{Sc}? ?[0-9.,'’\p{Zs}]*";
        let pattern = format!(
            r"^(-{digits}[0-9]([eE][-+]?[0-9]+)?|\+{digits}[.,][0-9]{{1,2}})\p{{Zs}}?(\p{{Sc}}|%|[A-Z]{{3}})?$"
        );
        Regex::new(&pattern).expect("it is valid")
    });
    let text = text.trim_start_matches(' ');
    text.starts_with(['=', '+', '-', '@', '\t', '\r', '\n']) && !AMOUNT.is_match(text)
}

/// Whether a script's source has `text` between quotes.
pub fn has_string_literal(source: &str, text: &str) -> bool {
    ['"', '\''].iter().any(|quote| source.contains(&format!("{quote}{text}{quote}")))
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
