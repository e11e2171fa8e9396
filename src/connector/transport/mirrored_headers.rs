//! From protocol version 2026-07-28 on, an HTTP request repeats parts of its body in headers, for proxies to route by.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::error::{Error, Result};
use crate::value::{self, Value};

const ANNOTATION: &str = "x-mcp-header";

/// The parameters that a tool's schema marks with `x-mcp-header`: each header, with the path to its argument.
#[derive(Default)]
pub(in crate::connector) struct HeaderParams(Vec<(HeaderName, Vec<String>)>);

impl HeaderParams {
    /// Fails if an annotation breaks the protocol's rules. The tool must then not be used.
    pub fn of(schema: &Value) -> Result<Self> {
        let mut params = Self::default();
        params.collect(schema, &[])?;
        if params.0.len() != count_annotations(schema) {
            return Err(Error::invalid(format!("`{ANNOTATION}` is only for a property that `properties` leads to")));
        }
        Ok(params)
    }

    fn collect(&mut self, schema: &Value, parent_path: &[String]) -> Result<()> {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let path = [parent_path, std::slice::from_ref(name)].concat();
            self.collect(property, &path)?;
            let Some(annotation) = property.get(ANNOTATION) else { continue };
            let suffix = annotation.as_str().filter(|suffix| !suffix.is_empty());
            let header = suffix.and_then(|suffix| HeaderName::try_from(format!("mcp-param-{suffix}")).ok());
            let is_primitive = matches!(property["type"].as_str(), Some("string" | "integer" | "boolean"));
            match header {
                Some(header) if is_primitive && self.0.iter().all(|(other, _)| *other != header) => {
                    self.0.push((header, path));
                }
                _ => return Err(Error::invalid(format!("the `{ANNOTATION}` of `{name}` is not valid"))),
            }
        }
        Ok(())
    }
}

fn count_annotations(schema: &Value) -> usize {
    match schema {
        Value::Object(fields) => {
            usize::from(fields.get(ANNOTATION).is_some_and(Value::is_string))
                + fields.values().map(count_annotations).sum::<usize>()
        }
        Value::Array(items) => items.iter().map(count_annotations).sum(),
        _ => 0,
    }
}

pub(super) fn add(headers: &mut HeaderMap, message: &Value, header_params: Option<&HeaderParams>) {
    let params = &message["params"];
    let mut mirror = |name: HeaderName, value: &Value| {
        if !value.is_null() {
            headers.insert(name, encode(&value::text(value)));
        }
    };
    mirror(HeaderName::from_static("mcp-method"), &message["method"]);
    mirror(HeaderName::from_static("mcp-name"), params.get("name").unwrap_or(&params["uri"]));
    for (header, path) in header_params.iter().flat_map(|header_params| &header_params.0) {
        mirror(header.clone(), path.iter().fold(&params["arguments"], |value, name| &value[name]));
    }
}

/// Text that is not plain ASCII, or that looks encoded already, is sent as `=?base64?...?=`.
fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let encoded = if is_plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    HeaderValue::try_from(encoded).expect("visible ASCII is a valid header value")
}
