//! Parses a server's JSON-RPC messages. They stay plain JSON, so that a relay loses none of their fields.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use crate::error::{Error, Result};
use crate::value::{ByteSize, Value};

pub(super) const MAX_MESSAGE_SIZE: ByteSize = ByteSize::megabytes(64);
/// How much of each end of an unreadable message is searched for its id.
pub(super) const ID_SEARCH_BYTES: usize = 256;

/// Broken text, such as half of an emoji that a server cut, becomes U+FFFD. The error never quotes the message.
pub(super) fn parse(bytes: &[u8]) -> Result<Value> {
    if let Ok(message) = serde_json::from_slice(bytes) {
        return Ok(message);
    }
    let repaired = replace_lone_surrogates(String::from_utf8_lossy(bytes).as_bytes());
    serde_json::from_slice(&repaired)
        .map_err(|error| Error::failed(format!("the server's answer is not valid JSON: {error}")))
}

fn replace_lone_surrogates(json: &[u8]) -> Vec<u8> {
    // The first two alternatives consume an escaped backslash and a whole pair, so that the third sees neither.
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\\\\|\\u(?i:d[89ab]\w\w)\\u(?i:d[c-f]\w\w)|(\\u(?i:d[89a-f]\w\w))")
            .expect("the pattern is valid")
    });
    let replace = |found: &Captures| if found.get(1).is_some() { br"\ufffd".to_vec() } else { found[0].to_vec() };
    ESCAPE.replace_all(json, replace).into_owned()
}

/// Finds the id of a response that cannot be parsed. Servers write it either first or last.
pub(super) fn guess_response_id(bytes: &[u8]) -> Option<u64> {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        let version = r#""jsonrpc"\s*:\s*"2\.0""#;
        let id = r#""id"\s*:\s*(\d+)"#;
        let first = format!(r#"^\s*\{{\s*(?:{version}\s*,\s*)?{id}\s*,\s*(?:{version}\s*,\s*)?"(?:result|error)""#);
        let last = format!(r"{id}\s*(?:,\s*{version}\s*)?\}}\s*$");
        Regex::new(&format!("(?-u){first}|{last}")).expect("the pattern is valid")
    });
    let (_, [id]) = ID.captures(bytes)?.extract();
    str::from_utf8(id).ok()?.parse().ok()
}

pub(super) fn too_large() -> Error {
    Error::failed(format!("the server's answer is over {MAX_MESSAGE_SIZE}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_half_of_a_surrogate_pair_is_replaced() {
        let parsed = parse(br#""\ud83d \ude00 \ud83d\ude00 \\ud83d \uD83D""#).unwrap();
        assert_eq!(parsed, "\u{fffd} \u{fffd} 😀 \\ud83d \u{fffd}");
    }

    #[test]
    fn the_id_of_an_unreadable_response_is_found_at_either_end() {
        for (line, id) in [
            (r#"{"jsonrpc": "2.0", "id": 7, "result": {"id": 8, "mean": NaN}}"#, Some(7)),
            (r#"{"id":7,"jsonrpc":"2.0","error":NaN}"#, Some(7)),
            (r#"{"result":{"mean":NaN,"id":8},"jsonrpc":"2.0","id":7}"#, Some(7)),
            (r#"{"result":{"mean":NaN,"id":8}}"#, None),
            (r#"{"id":7,"method":"ping","params":NaN}"#, None),
            ("Listening on stdio", None),
        ] {
            assert_eq!(guess_response_id(line.as_bytes()), id, "{line}");
        }
    }
}
