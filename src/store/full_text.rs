//! Splits text into the words of a full-text search.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub(super) const MAX_QUERY_WORDS: usize = 64;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Returns an FTS5 query that matches any of the words in `text`. They are quoted, so none can act as an operator.
pub(super) fn any_word_query(text: &str) -> String {
    let quoted: Vec<_> = words(text).take(MAX_QUERY_WORDS).map(|word| format!("\"{word}\"")).collect();
    if quoted.is_empty() { "\"\"".into() } else { quoted.join(" OR ") }
}

/// Returns the first words of `text` in lower case and without accents, as FTS5 would index them.
pub(super) fn plain_words(text: &str, limit: usize) -> String {
    let plain: String = text.nfd().filter(|c| !is_combining_mark(*c)).nfc().flat_map(char::to_lowercase).collect();
    Vec::from_iter(words(&plain).take(limit)).join(" ").replace('ς', "σ")
}
