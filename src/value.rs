//! JSON values as they pass between scripts, the core and callers.

use std::borrow::Cow;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
pub use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::clock;
use crate::error::{Error, Result};

pub type Map = serde_json::Map<String, Value>;

/// How deep a value may nest. It is below serde_json's limit, so what is written can be read back.
pub const MAX_DEPTH: usize = 100;

/// Keys of the one-key objects that stand for what JSON has no form for.
pub mod marker {
    pub const BYTES: &str = "hubrun:bytes";
    pub const CONTENT: &str = "hubrun:content";
    pub const FUNCTION: &str = "hubrun:function";
    pub const TYPE: &str = "hubrun:type";
}

/// What a one-key marker object holds.
pub fn marked<'a>(value: &'a Value, marker: &str) -> Option<&'a Value> {
    value.as_object().filter(|fields| fields.len() == 1)?.get(marker)
}

/// A string is its own text; any other value is its JSON.
pub fn text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

/// The message of a value that a script raised: its `message` if it has one, else its text.
pub fn thrown_text(thrown: &Value) -> Cow<'_, str> {
    text(thrown.get("message").filter(|message| message.is_string()).unwrap_or(thrown))
}

/// The error for a value that a script raised. A `hint` beside its `message` says what to do.
pub fn thrown_error(thrown: &Value) -> Error {
    let hint = thrown["hint"].as_str().filter(|_| thrown["message"].is_string());
    Error::failed(thrown_text(thrown)).with_hints(hint.map(String::from))
}

/// A number as JSON writes it: `5`, not `5.0`. Infinities and NaN have no form.
pub fn number(float: f64) -> Option<Value> {
    const EXACT: f64 = (1u64 << 53) as f64;
    if float.fract() == 0.0 && float.abs() <= EXACT {
        return Some((float as i64).into());
    }
    serde_json::Number::from_f64(float).map(Value::Number)
}

/// About how many bytes `value` takes as JSON, or `None` if it nests past `MAX_DEPTH`.
pub fn size(value: &Value) -> Option<usize> {
    fn measure(value: &Value, room: usize) -> Option<usize> {
        let inner = |value| measure(value, room.checked_sub(1)?);
        match value {
            Value::String(text) => Some(text.len() + 2),
            Value::Array(items) => items.iter().try_fold(2, |sum, item| Some(sum + inner(item)? + 1)),
            Value::Object(fields) => {
                fields.iter().try_fold(2, |sum, (key, field)| Some(sum + key.len() + inner(field)? + 4))
            }
            _ => Some(4),
        }
    }
    measure(value, MAX_DEPTH)
}

/// Rewrites every string in `value`, less the keys.
pub fn rewrite_strings(value: &mut Value, rewrite: &mut impl FnMut(&str) -> Result<String>) -> Result<()> {
    match value {
        Value::String(text) => rewrite(text).map(|new| *text = new),
        Value::Array(items) => items.iter_mut().try_for_each(|item| rewrite_strings(item, rewrite)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| rewrite_strings(field, rewrite)),
        _ => Ok(()),
    }
}

/// Text when the bytes are UTF-8, else a marker that scripts see as a Lua string or a Rhai blob.
pub fn from_bytes(bytes: Vec<u8>) -> Value {
    String::from_utf8(bytes)
        .map_or_else(|raw| json!({ marker::BYTES: BASE64_STANDARD.encode(raw.as_bytes()) }), Value::from)
}

pub fn marked_bytes(value: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(marked(value, marker::BYTES)?.as_str()?).ok()
}

/// A text file's content as its author meant it: no byte-order mark, and plain line ends.
pub fn normalize_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// At most `limit` bytes of `text`, with a mark where it was cut.
pub fn truncate(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}… [cut: {} bytes in all]", &text[..text.floor_char_boundary(limit)], text.len()).into()
}

/// Other people's text, unable to move the cursor or to reorder what stands beside it.
pub fn escape_control_chars(text: &str) -> Cow<'_, str> {
    let acts = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A CSV cell that a spreadsheet shows as it is, and never runs as a formula.
pub fn spreadsheet_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n']) => {
            format!("'{text}")
        }
        other => text(other).into_owned(),
    }
}

/// SHA-256 of the parts, in hex. Each part's length is hashed too, so their borders count.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex::encode(hash.finalize())
}

/// Reads a typed value. The error names the field, and suggests a near one for a field that is unknown.
pub fn decode<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|failure| {
        let message = failure.inner().to_string();
        let error = Error::invalid(message.replace("a sequence", "a list").replace("type: sequence", "type: list"));
        if message.starts_with("unknown field") || message.starts_with("unknown variant") {
            let mut quoted = message.split('`').skip(1).step_by(2);
            return error.suggest(quoted.next().unwrap_or_default(), quoted);
        }
        match failure.path().to_string().as_str() {
            "." => error,
            path => error.about(format_args!("`{path}`")),
        }
    })
}

/// A list as scripts write it: Lua's empty table counts as one.
#[derive(Clone, Debug, PartialEq)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Object(fields) if fields.is_empty() => Ok(Self::default()),
            other => serde_json::from_value(other).map(Self).map_err(D::Error::custom),
        }
    }
}

/// Text or raw bytes.
#[derive(Debug, Default)]
pub struct Bytes(pub Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text.into_bytes())),
            other => marked_bytes(&other).map(Self).ok_or_else(|| D::Error::custom("expected a string")),
        }
    }
}

/// A duration as users write it: `"500ms"`, `"30s"`, `"2d"`, or a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HumanDuration(pub Duration);

impl HumanDuration {
    const UNITS: [(&str, f64); 6] =
        [("w", 604_800.0), ("d", 86_400.0), ("h", 3600.0), ("m", 60.0), ("s", 1.0), ("ms", 0.001)];
    /// A century. Adding this much to a clock cannot overflow it.
    pub const MAX: Duration = Duration::from_secs(100 * 365 * 86_400);
}

impl std::str::FromStr for HumanDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        amount(text, &Self::UNITS)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .filter(|duration| *duration <= Self::MAX)
            .map(Self)
            .ok_or_else(|| {
                format!("`{text}` is not a duration such as \"500ms\", \"30s\", \"2d\" or a number of seconds")
            })
    }
}

/// A time as a person gives the start of a search: a date or time, or a while ago.
pub fn parse_since(text: &str) -> Result<clock::Millis, String> {
    let ago = text.parse::<HumanDuration>().ok().map(|span| clock::now() - span.0.as_millis() as clock::Millis);
    ago.or_else(|| clock::parse(text, jiff::tz::TimeZone::UTC))
        .ok_or_else(|| "give a while such as 2h, or a time such as 2027-01-31T09:30".into())
}

impl std::fmt::Display for HumanDuration {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let millis = self.0.as_millis().max(1);
        let in_millis = Self::UNITS.iter().skip(1).map(|(unit, seconds)| (*unit, (seconds * 1000.0) as u128));
        let (unit, size) = { in_millis }.find(|(_, size)| millis.is_multiple_of(*size)).unwrap_or(("ms", 1));
        write!(f, "{}{unit}", millis / size)
    }
}

impl<'de> Deserialize<'de> for HumanDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text(&Value::deserialize(deserializer)?).parse().map_err(D::Error::custom)
    }
}

/// A size as users write it: `"64MB"`, `"512KB"`, or a number of bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ByteSize(pub usize);

impl ByteSize {
    pub const fn megabytes(count: usize) -> Self {
        Self(count << 20)
    }
}

impl std::fmt::Display for ByteSize {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0.trailing_zeros() {
            20.. => write!(f, "{} MB", self.0 >> 20),
            10.. => write!(f, "{} KB", self.0 >> 10),
            _ => write!(f, "{} bytes", self.0),
        }
    }
}

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(deserializer)?;
        amount(&text(&written), &[("b", 1.0), ("kb", 1024.0), ("mb", 1_048_576.0), ("gb", 1_073_741_824.0)])
            .filter(|bytes| (1.0..1e15).contains(bytes))
            .map(|bytes| Self(bytes as usize))
            .ok_or_else(|| D::Error::custom(format!("{written} is not a size such as \"64MB\" or a number of bytes")))
    }
}

/// A number with an optional unit, in the base unit.
fn amount(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let factor = if unit.is_empty() { 1.0 } else { units.iter().find(|(name, _)| *name == unit)?.1 };
    Some(number.trim().parse::<f64>().ok()? * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_users_write_them() {
        for (written, millis) in [("500ms", 500), ("30s", 30_000), (" 2 D ", 172_800_000), ("1.5", 1500), ("0", 0)] {
            assert_eq!(written.parse::<HumanDuration>().unwrap().0.as_millis(), millis, "{written}");
        }
        for wrong in ["", "soon", "-1s", "1e400", "nan", "5 years", "1e18d"] {
            assert!(wrong.parse::<HumanDuration>().is_err(), "{wrong}");
        }
        assert_eq!(HumanDuration(Duration::from_secs(120)).to_string(), "2m");
    }

    #[test]
    fn cutting_keeps_characters_whole() {
        assert_eq!(truncate("aéb", 2), "a… [cut: 4 bytes in all]");
        assert_eq!(truncate("aéb", 4), "aéb");
    }
}
