//! The HTTP headers of an MCP request.

use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::ErrorData;
use rmcp::model::ProtocolVersion;

use super::message::{self, CallRequest, McpResult};

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

/// The media types that a client accepts for the response.
#[derive(Clone, Copy)]
pub struct Accept {
    pub json: bool,
    pub events: bool,
}

impl Accept {
    /// `*/*` counts as JSON alone, since a client that does not name event streams may be unable to read them.
    pub fn from_headers(headers: &HeaderMap) -> Self {
        let mut accept = Self { json: !headers.contains_key(ACCEPT), events: false };
        for range in headers.get_all(ACCEPT).iter().flat_map(|line| line.to_str().unwrap_or_default().split(',')) {
            let mut parts = range.split(';').map(str::trim);
            let media_type = parts.next().unwrap_or_default();
            if parts.any(|part| part.strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0))) {
                continue;
            }
            let is_any_of = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(media_type));
            accept.json |= is_any_of(&[JSON, "application/*", "*/*"]);
            accept.events |= is_any_of(&[EVENT_STREAM, "text/*"]);
        }
        accept
    }
}

pub fn has_content_type(headers: &HeaderMap, expected: &str) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|header| header.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(expected))
}

/// An unreadable id is returned as the empty string, which names no session.
pub fn session_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("mcp-session-id").map(|id| id.to_str().unwrap_or_default())
}

/// A proxy may act on the `mcp-*` headers, so each must agree with the body and appear only once.
pub fn check_against_body(headers: &HeaderMap, call: &CallRequest) -> McpResult<()> {
    let version = single_header(headers, "mcp-protocol-version")?;
    check_version(version, call)?;
    if !version.is_some_and(message::is_stateless) {
        return Ok(());
    }
    call.check_meta(false)?;
    if single_header(headers, "mcp-method")? != Some(call.method.as_str()) {
        let message = format!("the header mcp-method must be {}", call.method.as_str());
        return Err(ErrorData::header_mismatch(message, None));
    }
    let name = single_header(headers, "mcp-name")?.unwrap_or_default();
    if !header_value_equals(name, &call.name) {
        return Err(ErrorData::header_mismatch("the header mcp-name must be the name or the URI in `params`", None));
    }
    Ok(())
}

fn check_version(header: Option<&str>, call: &CallRequest) -> McpResult<()> {
    match (header, &call.meta.version) {
        (header, Some(in_body)) if header != Some(in_body.as_str()) => {
            let message = "the header mcp-protocol-version must be the protocolVersion in `_meta`";
            Err(ErrorData::header_mismatch(message, None))
        }
        (Some(header), None) if !ProtocolVersion::KNOWN_VERSIONS.iter().any(|known| known.as_str() == header) => {
            Err(ErrorData::invalid_request("the header mcp-protocol-version names an unknown protocol version", None))
        }
        _ => Ok(()),
    }
}

fn single_header<'a>(headers: &'a HeaderMap, name: &str) -> McpResult<Option<&'a str>> {
    let mut values = headers.get_all(name).iter();
    let Some(first) = values.next() else { return Ok(None) };
    match first.to_str() {
        Ok(value) if values.next().is_none() => Ok(Some(value)),
        _ => Err(ErrorData::header_mismatch(format!("the header {name} is repeated or unreadable"), None)),
    }
}

/// A header carries its value either as it is, or encoded as `=?base64?...?=`.
fn header_value_equals(header: &str, expected: &str) -> bool {
    match header.strip_prefix("=?base64?").and_then(|encoded| encoded.strip_suffix("?=")) {
        Some(encoded) => BASE64_STANDARD.decode(encoded).is_ok_and(|decoded| decoded == expected.as_bytes()),
        None => header == expected,
    }
}
