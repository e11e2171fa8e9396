//! Replaces secrets in text that is displayed or recorded.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Secrets;
use crate::error::Error;
use crate::value::{self, Map, Value};

const PLACEHOLDER: &str = "[secret]";

/// The secrets to hide in one request: the hub's, the caller's, those passed as `:secret()` arguments, and those that
/// turn up while it runs.
#[derive(Clone, Default)]
pub struct Mask {
    hub: Arc<Secrets>,
    personal: Option<Arc<Secrets>>,
    arguments: Arc<Secrets>,
    /// From `ctx.secret`, and access tokens. Unlike arguments, they are hidden from the caller too.
    runtime: Arc<Secrets>,
}

/// The secrets of a stored value, by the set that each came from. Its JSON, a list of lists, is a stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct StoredSecrets(
    /// The hub's.
    Vec<String>,
    /// The arguments and the person's.
    Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")] Vec<String>,
);

impl StoredSecrets {
    pub fn add_runtime_secrets(&mut self, secrets: &[String]) {
        self.2.extend_from_slice(secrets);
    }
}

impl Mask {
    pub fn new(hub: Arc<Secrets>, person: Option<&str>) -> Self {
        Self { personal: person.map(|name| hub.for_person(name)), hub, ..Self::default() }
    }

    fn sets(&self) -> impl Iterator<Item = &Arc<Secrets>> {
        [&self.hub, &self.arguments, &self.runtime].into_iter().chain(&self.personal)
    }

    /// Masks every string and number in a secret argument from now on.
    pub fn add_argument(&self, argument: &Value) {
        for leaf in value::leaves(argument) {
            self.arguments.add(&value::text(leaf));
        }
    }

    pub fn add_runtime_secret(&self, secret: &str) {
        self.runtime.add(secret);
    }

    /// Returns the secrets that appear in `text`.
    pub fn secrets_in(&self, text: &str) -> StoredSecrets {
        let mut other_secrets = self.arguments.contained_in(text);
        if let Some(personal) = &self.personal {
            other_secrets.extend(personal.contained_in(text));
        }
        StoredSecrets(self.hub.contained_in(text), other_secrets, self.runtime.contained_in(text))
    }

    /// Adds the secrets that [`Self::secrets_in`] returned, perhaps in another process or before they were rotated.
    pub fn add_secrets(&self, StoredSecrets(hub, others, runtime): StoredSecrets) {
        for (set, secrets) in [(&self.hub, hub), (&self.arguments, others), (&self.runtime, runtime)] {
            for secret in &secrets {
                set.add(secret);
            }
        }
    }

    /// Removes the part of streamed text that is safe to send, and returns it masked. Any suffix that could be the
    /// start of a secret stays in `pending`, unmasked.
    pub fn take_safe_prefix(&self, pending: &mut String) -> String {
        let could_start_secret = |suffix: &str| self.sets().any(|secrets| secrets.any_starts_with(suffix));
        let mut offsets = pending.char_indices().map(|(offset, _)| offset);
        let mut safe_length = offsets.find(|offset| could_start_secret(&pending[*offset..])).unwrap_or(pending.len());
        // A secret that overlaps the suffix stays whole, or neither of its parts would be recognized.
        for (start, end) in self.sorted_spans(pending).into_iter().rev() {
            if start < safe_length && safe_length < end {
                safe_length = start;
            }
        }
        let safe = self.text(&pending[..safe_length]).into_owned();
        pending.drain(..safe_length);
        safe
    }

    /// Returns the start and end of each secret in `text`.
    fn sorted_spans(&self, text: &str) -> Vec<(usize, usize)> {
        let mut spans = Vec::new();
        for secrets in self.sets() {
            secrets.find_spans(text, &mut spans);
        }
        spans.sort_unstable();
        spans
    }

    /// Returns a mask for only the hub's secrets, which are hidden from everyone.
    pub fn hub_secrets_only(&self) -> Self {
        Self::new(self.hub.clone(), None)
    }

    pub fn without_arguments(&self) -> Self {
        Self { arguments: Arc::default(), ..self.clone() }
    }

    /// Returns the value that replaces a secret.
    pub fn placeholder() -> Value {
        PLACEHOLDER.into()
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let spans = self.sorted_spans(text);
        if spans.is_empty() {
            return text.into();
        }
        let mut masked = String::new();
        let mut position = 0;
        for (start, end) in spans {
            // Overlapping secrets share one placeholder.
            if start >= position {
                masked.push_str(&text[position..start]);
                masked.push_str(PLACEHOLDER);
            }
            position = position.max(end);
        }
        masked.push_str(&text[position..]);
        masked.into()
    }

    pub fn is_empty(&self) -> bool {
        self.sets().all(|secrets| secrets.is_empty())
    }

    pub fn value(&self, value: Value) -> Value {
        if self.is_empty() { value } else { self.mask_recursively(value) }
    }

    pub fn error(&self, error: Error) -> Error {
        let response = error.relayed_response().map(|response| self.value(response.clone()));
        error.map_text(|text| self.text(text).into_owned()).with_relayed_response(response)
    }

    pub fn fields(&self, fields: Map) -> Map {
        fields.into_iter().map(|(key, field)| (self.text(&key).into_owned(), self.mask_recursively(field))).collect()
    }

    fn mask_recursively(&self, value: Value) -> Value {
        match value {
            Value::Array(items) => items.into_iter().map(|item| self.mask_recursively(item)).collect(),
            Value::Object(fields) => self.fields(fields).into(),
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
        for secret in secrets {
            hub.add(secret);
        }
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
            assert!(mask.text(&header).contains(PLACEHOLDER), "{header}");
        }
    }

    #[test]
    fn overlapping_secrets_leave_nothing_of_either() {
        assert_eq!(mask(&["abcdef", "defghi", "bcde"]).text("xabcdefghiy"), "x[secret]y");
    }

    #[test]
    fn streamed_text_is_masked_the_same_wherever_it_is_split() {
        let mask = mask(&["abcd", "abcdefgh", "ghijkl"]);
        let text = "1 abcd 2 abcdefgh 3 abcdefghijkl 4 abcde 5 ghijkl";
        for chunk_length in 1..=text.len() {
            let mut pending = String::new();
            let mut sent = String::new();
            for chunk in text.as_bytes().chunks(chunk_length) {
                pending += str::from_utf8(chunk).unwrap();
                sent += &mask.take_safe_prefix(&mut pending);
            }
            sent += &mask.text(&pending);
            assert_eq!(sent, "1 [secret] 2 [secret] 3 [secret] 4 [secret]e 5 [secret]", "chunks of {chunk_length}");
        }
    }

    #[test]
    fn secrets_are_found_however_many_and_long() {
        let secrets: Vec<_> = (1..=60).map(|n| format!("{n}/é{}.", "x".repeat(n * n * 2))).collect();
        let mask = mask(&secrets.iter().map(String::as_str).collect::<Vec<_>>());
        for secret in &secrets {
            for form in [secret.clone(), secret.replace("/é", "%2F%C3%A9"), BASE64_STANDARD.encode(secret)] {
                assert_eq!(mask.text(&form).trim_end_matches('='), PLACEHOLDER);
            }
        }
    }

    #[test]
    fn a_persons_secret_is_masked_for_them_alone() {
        let hub = Arc::new(Secrets::default());
        let [ana, ben] = ["ana", "ben"].map(|name| Mask::new(hub.clone(), Some(name)));
        hub.for_person("ana").add("LMP-2041");
        assert_eq!([ana.text("LMP-2041"), ben.text("LMP-2041")], [PLACEHOLDER, "LMP-2041"]);
    }

    #[test]
    fn keys_and_numbers_are_masked() {
        let masked = mask(&["123456"]).value(serde_json::json!({ "123456": [123456, 7] }));
        assert_eq!(masked, serde_json::json!({ "[secret]": ["[secret]", 7] }));
    }
}
