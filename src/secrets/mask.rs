//! Replaces secrets in what is shown or recorded.

use std::borrow::Cow;
use std::sync::Arc;

use super::Secrets;
use crate::error::Error;
use crate::value::{self, Value};

const MASKED: &str = "[secret]";

/// The secrets to hide from one view: the hub's, the caller's own, and those given as `:secret()` arguments.
#[derive(Clone, Default)]
pub struct Mask {
    hub: Arc<Secrets>,
    personal: Option<Arc<Secrets>>,
    arguments: Arc<Secrets>,
}

impl Mask {
    pub fn new(hub: Arc<Secrets>, person: Option<&str>) -> Self {
        Self { personal: person.map(|name| hub.for_person(name)), hub, arguments: Arc::default() }
    }

    fn sets(&self) -> impl Iterator<Item = &Arc<Secrets>> {
        [&self.hub, &self.arguments].into_iter().chain(&self.personal)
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

    /// The secrets in `text`: the hub's, and the others.
    pub fn secrets_in(&self, text: &str) -> [Vec<String>; 2] {
        [self.hub.within(text), self.sets().skip(1).flat_map(|secrets| secrets.within(text)).collect()]
    }

    /// Learns what `within` gave, perhaps in another process and before a secret was rotated.
    pub fn add_secrets(&self, secrets: [Vec<String>; 2]) {
        for (known, secrets) in [&self.hub, &self.arguments].into_iter().zip(secrets) {
            secrets.iter().for_each(|secret| known.add(secret));
        }
    }

    /// Masks text that comes in pieces. It leaves in `pending` an end that could be the start of a secret.
    pub fn take_safe_prefix(&self, pending: &mut String) -> String {
        let mut masked = self.text(pending).into_owned();
        let mut starts = masked.char_indices().map(|(start, _)| start);
        let open = starts.find(|start| self.sets().any(|secrets| secrets.has_one_starting(&masked[*start..])));
        *pending = masked.split_off(open.unwrap_or(masked.len()));
        masked
    }

    /// Only what is secret from everyone.
    pub fn hub_secrets_only(&self) -> Self {
        Self::new(self.hub.clone(), None)
    }

    pub fn without_arguments(&self) -> Self {
        Self { arguments: Arc::default(), ..self.clone() }
    }

    /// What stands where a secret was.
    pub fn placeholder() -> Value {
        MASKED.into()
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = Vec::new();
        self.sets().for_each(|secrets| secrets.find(text, &mut found));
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

    pub fn is_empty(&self) -> bool {
        self.sets().all(|secrets| secrets.is_empty())
    }

    pub fn value(&self, value: Value) -> Value {
        if self.is_empty() { value } else { self.walk(value) }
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
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    fn mask(secrets: &[&str]) -> Mask {
        let hub = Arc::new(Secrets::default());
        secrets.iter().for_each(|secret| hub.add(secret));
        Mask::new(hub, None)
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
    fn secrets_are_found_however_many_and_long() {
        let secrets: Vec<_> = (1..=60).map(|n| format!("{n}/é{}.", "x".repeat(n * n * 2))).collect();
        let mask = mask(&secrets.iter().map(String::as_str).collect::<Vec<_>>());
        for secret in &secrets {
            for form in [secret.clone(), secret.replace("/é", "%2F%C3%A9"), BASE64_STANDARD.encode(secret)] {
                assert_eq!(mask.text(&form).trim_end_matches('='), MASKED);
            }
        }
    }

    #[test]
    fn a_persons_secret_is_masked_for_them_alone() {
        let hub = Arc::new(Secrets::default());
        let [ana, ben] = ["ana", "ben"].map(|name| Mask::new(hub.clone(), Some(name)));
        hub.for_person("ana").add("LMP-2041");
        assert_eq!([ana.text("LMP-2041"), ben.text("LMP-2041")], [MASKED, "LMP-2041"]);
    }

    #[test]
    fn keys_and_numbers_are_masked() {
        let masked = mask(&["123456"]).value(serde_json::json!({ "123456": [123456, 7] }));
        assert_eq!(masked, serde_json::json!({ "[secret]": ["[secret]", 7] }));
    }
}
