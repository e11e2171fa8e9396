//! A delivery's headers and body.

use std::collections::BTreeMap;

use crate::clock;
use crate::error::Result;
use crate::value::{self, Map, Value, json};

/// A header is left out of `job.trigger` if its name has one of these.
const CREDENTIAL_WORDS: [&str; 9] = ["auth", "cookie", "digest", "hmac", "key", "password", "secret", "sig", "token"];

pub struct Delivery {
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Delivery {
    /// Returns the first of these headers that is there and not empty.
    pub fn header(&self, names: &[&str]) -> Option<&str> {
        names
            .iter()
            .filter_map(|name| self.headers.get(*name))
            .map(|value| value.trim())
            .find(|value| !value.is_empty())
    }

    /// Returns what a script's `verify` gets.
    pub fn to_json(&self) -> Value {
        let time = clock::now() as f64 / 1000.0;
        json!({ "headers": self.headers, "body": value::from_bytes(self.body.clone()), "time": time })
    }

    pub(super) fn headers_without_credentials(&self, secret: &str) -> BTreeMap<String, String> {
        let is_credential =
            |name: &str| name != "idempotency-key" && CREDENTIAL_WORDS.iter().any(|word| name.contains(word));
        let mut headers = self.headers.clone();
        headers.retain(|name, value| !is_credential(name) && !value.contains(secret));
        headers
    }

    /// `curl -d` calls JSON a form too.
    pub fn is_form(&self) -> bool {
        let media_type = self.header(&["content-type"]).and_then(|value| value.split(';').next()).unwrap_or_default();
        media_type.trim().eq_ignore_ascii_case("application/x-www-form-urlencoded")
            && value::trim_body(&self.body).first().is_some_and(|byte| !b"{[".contains(byte))
    }

    /// Reads a JSON object, a form whose `payload` is one, or any other form as its fields.
    pub(super) fn payload(&self) -> Result<Value> {
        if !self.is_form() {
            return parse_payload(value::trim_body(&self.body));
        }
        let mut fields = Map::new();
        for (name, text) in url::form_urlencoded::parse(&self.body) {
            match fields.get_mut(&*name) {
                None => _ = fields.insert(name.into(), text.into()),
                Some(Value::Array(items)) => items.push(text.into()),
                Some(first) => *first = json!([first, text]),
            }
        }
        match fields.get("payload").and_then(Value::as_str) {
            Some(payload) if fields.len() == 1 => parse_payload(payload.as_bytes()),
            _ => Ok(fields.into()),
        }
    }
}

fn parse_payload(text: &[u8]) -> Result<Value> {
    // A flow's arguments are an object, but some senders deliver a list of events.
    match serde_json::from_slice::<Vec<Value>>(text) {
        Ok(items) => Ok(json!({ "items": items })),
        Err(_) => value::parse_object(text),
    }
}
