//! Finds secrets in text, in every form that they commonly travel in.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::RwLock;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::Error;
use crate::value::{self, Value};

const MASKED: &str = "[secret]";

/// A set of secret values that only grows, so that one stays masked after it is rotated.
#[derive(Default)]
pub struct Secrets(RwLock<Known>);

#[derive(Default)]
struct Known {
    values: BTreeSet<String>,
    forms: BTreeSet<String>,
    finder: Option<AhoCorasick>,
}

impl Secrets {
    /// A shorter value would be found in all ordinary text, and the gaps would give it away.
    pub const SHORTEST: usize = 4;

    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        if secret.len() < Self::SHORTEST || self.0.read().values.contains(secret) {
            return;
        }
        let mut known = self.0.write();
        known.values.insert(secret.to_owned());
        known.forms.extend(forms(secret));
        known.finder =
            Some(AhoCorasick::new(&known.forms).expect("secrets are far smaller than the automaton's limit"));
    }

    fn within(&self, text: &str) -> Vec<String> {
        self.0
            .read()
            .values
            .iter()
            .filter(|secret| forms(secret).iter().any(|form| text.contains(form)))
            .cloned()
            .collect()
    }

    fn is_empty(&self) -> bool {
        self.0.read().finder.is_none()
    }

    fn find(&self, text: &str, found: &mut Vec<(usize, usize)>) {
        if let Some(finder) = &self.0.read().finder {
            found.extend(finder.find_overlapping_iter(text).map(|hit| (hit.start(), hit.end())));
        }
    }
}

fn forms(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let mut forms = vec![secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()];

    // Encoders differ in what they leave alone, and in the case of their hex digits.
    let strict = utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string();
    for spared in ["", "-._~", "-._~/", "-._*", "-._~!*'()"] {
        let upper =
            spared.chars().fold(strict.clone(), |text, c| text.replace(&format!("%{:02X}", c as u8), &c.to_string()));
        let mut pieces = upper.split('%');
        let head = pieces.next().unwrap_or_default().to_owned();
        let lower = pieces.fold(head, |text, piece| format!("{text}%{}{}", piece[..2].to_lowercase(), &piece[2..]));
        forms.extend([upper.replace("%20", "+"), upper, lower]);
    }

    // Inside a longer base64 text, such as a Basic header, a secret starts at one of three offsets.
    for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
        forms.push(engine.encode(secret));
        for offset in 0..3 {
            let encoded = engine.encode([&[0; 2][..offset], secret.as_bytes()].concat());
            let own = &encoded[(offset * 4).div_ceil(3)..(offset + secret.len()) * 4 / 3];
            forms.extend((own.len() > Secrets::SHORTEST).then(|| own.to_owned()));
        }
    }
    forms
}

/// The secrets to hide from one view: the hub's, and those given as `:secret()` arguments.
#[derive(Clone, Default)]
pub struct Mask {
    hub: Arc<Secrets>,
    arguments: Arc<Secrets>,
}

impl Mask {
    pub fn new(hub: Arc<Secrets>) -> Self {
        Self { hub, arguments: Arc::default() }
    }

    /// Hides every string and number in a secret argument from now on.
    pub fn add_argument(&self, argument: &Value) {
        match argument {
            Value::Array(items) => items.iter().for_each(|item| self.add_argument(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_argument(field)),
            Value::String(_) | Value::Number(_) => self.arguments.add(&value::text(argument)),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// The secrets in `text`: the hub's, and those from arguments.
    pub fn within(&self, text: &str) -> [Vec<String>; 2] {
        [self.hub.within(text), self.arguments.within(text)]
    }

    /// Learns what `within` gave, perhaps in another process and before a secret was rotated.
    pub fn learn(&self, secrets: [Vec<String>; 2]) {
        for (known, secrets) in [&self.hub, &self.arguments].into_iter().zip(secrets) {
            secrets.iter().for_each(|secret| known.add(secret));
        }
    }

    /// Masks text that comes in pieces. It leaves in `pending` an end that could be the start of a secret.
    pub fn take_settled(&self, pending: &mut String) -> String {
        let mut masked = self.text(pending).into_owned();
        let begins = |secrets: &Secrets, end: &str| {
            let known = secrets.0.read();
            known
                .forms
                .range::<str, _>((Bound::Included(end), Bound::Unbounded))
                .next()
                .is_some_and(|form| form.starts_with(end))
        };
        let mut starts = masked.char_indices().map(|(start, _)| start);
        let open =
            starts.find(|start| [&self.hub, &self.arguments].iter().any(|secrets| begins(secrets, &masked[*start..])));
        *pending = masked.split_off(open.unwrap_or(masked.len()));
        masked
    }

    /// The same without the secrets from arguments.
    pub fn of_hub(&self) -> Self {
        Self::new(self.hub.clone())
    }

    /// What stands where a secret was.
    pub fn placeholder() -> Value {
        MASKED.into()
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = Vec::new();
        self.hub.find(text, &mut found);
        self.arguments.find(text, &mut found);
        if found.is_empty() {
            return text.into();
        }
        found.sort_unstable();
        let (mut masked, mut done) = (String::new(), 0);
        for (start, end) in found {
            if start >= done {
                masked.extend([&text[done..start], MASKED]);
            }
            done = done.max(end);
        }
        (masked + &text[done..]).into()
    }

    pub fn value(&self, value: Value) -> Value {
        if self.hub.is_empty() && self.arguments.is_empty() { value } else { self.walk(value) }
    }

    pub fn error(&self, error: Error) -> Error {
        error.map_text(|text| self.text(text).into_owned())
    }

    fn walk(&self, value: Value) -> Value {
        match value {
            Value::Array(items) => items.into_iter().map(|item| self.walk(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, field)| (self.text(&key).into_owned(), self.walk(field))).collect()
            }
            Value::String(_) | Value::Number(_) => match self.text(&value::text(&value)) {
                Cow::Owned(masked) => masked.into(),
                Cow::Borrowed(_) => value.clone(),
            },
            Value::Bool(_) | Value::Null => value,
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    fn mask(secrets: &[&str]) -> Mask {
        let hub = Arc::new(Secrets::default());
        secrets.iter().for_each(|secret| hub.add(secret));
        Mask::new(hub)
    }

    #[test]
    fn encoded_forms_are_masked() {
        let mask = mask(&["s3cr/et \"é\"_x"]);
        for form in [
            "s3cr%2Fet%20%22%C3%A9%22_x",
            "s3cr%2Fet+%22%C3%A9%22_x",
            "s3cr%2fet%20%22%c3%a9%22_x",
            "s3cr/et \\\"é\\\"_x",
        ] {
            assert_eq!(mask.text(&format!("<{form}>")), "<[secret]>");
        }
        for user in ["", "a", "ab", "abc:"] {
            let header = BASE64_STANDARD.encode(format!("{user}s3cr/et \"é\"_x and more"));
            assert!(mask.text(&header).contains(MASKED), "{header}");
        }
    }

    #[test]
    fn overlapping_secrets_leave_nothing_of_either() {
        assert_eq!(mask(&["abcdef", "defghi", "bcde"]).text("xabcdefghiy"), "x[secret]y");
    }

    #[test]
    fn keys_and_numbers_are_masked() {
        let masked = mask(&["123456"]).value(serde_json::json!({ "123456": [123456, 7] }));
        assert_eq!(masked, serde_json::json!({ "[secret]": ["[secret]", 7] }));
    }
}
