//! The encodings in which a secret commonly appears in text.

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::value::Value;

/// A shorter fragment would match ordinary text.
const MIN_BASE64_FRAGMENT_LENGTH: usize = 5;

/// Percent encoders differ in which characters they leave unescaped.
const PERCENT_STYLES: [&AsciiSet; 5] = {
    const BASE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    [
        NON_ALPHANUMERIC,
        &BASE.remove(b'~'),
        &BASE.remove(b'~').remove(b'/'),
        &BASE.remove(b'*'),
        &BASE.remove(b'~').remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')'),
    ]
};

/// Returns `secret` as it is, JSON-escaped, percent-encoded and in base64. The last two are computed lazily.
pub fn all_encodings(secret: &str) -> impl Iterator<Item = String> {
    let percent = PERCENT_STYLES.into_iter().flat_map(|style| percent_encodings(secret, style));
    let engines = [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD];
    let base64 = engines.into_iter().flat_map(|engine| base64_encodings(secret, engine));
    [secret.to_owned(), json_escaped(secret)].into_iter().chain(percent).chain(base64)
}

fn json_escaped(secret: &str) -> String {
    let quoted = Value::from(secret).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Returns the encodings with `+` for a space, with upper-case hex digits and with lower-case ones.
fn percent_encodings(secret: &str, style: &'static AsciiSet) -> [String; 3] {
    let pieces = utf8_percent_encode(secret, style);
    let uppercase: String = pieces.clone().collect();
    let lowercase = pieces.map(|piece| if piece.starts_with('%') { piece.to_lowercase() } else { piece.to_owned() });
    [uppercase.replace("%20", "+"), uppercase, lowercase.collect()]
}

/// Inside a longer base64 text, such as a Basic header, a secret starts at one of three byte offsets. For each offset,
/// this returns the fragment that depends on the secret alone. It also returns the whole encoding.
fn base64_encodings(secret: &str, engine: impl Engine) -> impl Iterator<Item = String> {
    let whole = engine.encode(secret);
    let fragments = (0..3).filter_map(move |offset| {
        let padding = &[0; 2][..offset];
        let encoded = engine.encode([padding, secret.as_bytes()].concat());
        let start = (offset * 4).div_ceil(3);
        let end = (offset + secret.len()) * 4 / 3;
        let fragment = &encoded[start..end];
        (fragment.len() >= MIN_BASE64_FRAGMENT_LENGTH).then(|| fragment.to_owned())
    });
    fragments.chain([whole])
}
