//! Builds queries for SQLite's full-text search, FTS5.

const MAX_QUERY_WORDS: usize = 64;

/// Returns a query that matches any of the words in `text`. They are quoted, so none can act as an operator.
pub(super) fn any_word_query(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let quoted: Vec<_> = words.take(MAX_QUERY_WORDS).map(|word| format!("\"{word}\"")).collect();
    if quoted.is_empty() { "\"\"".into() } else { quoted.join(" OR ") }
}
