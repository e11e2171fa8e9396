//! The HTTP headers of an MCP request.

use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::ErrorData;
use rmcp::model::ProtocolVersion;

use super::McpResult;
use super::message::{self, CallRequest};

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

/// The forms of response that a client takes.
#[derive(Clone, Copy)]
pub struct Accept {
    pub json: bool,
    pub events: bool,
}

impl Accept {
    /// A wildcard stands for JSON alone, since a client that does not name event streams may not read them.
    pub fn of(headers: &HeaderMap) -> Self {
        let mut accept = Self { json: !headers.contains_key(ACCEPT), events: false };
        for range in headers.get_all(ACCEPT).iter().flat_map(|line| line.to_str().unwrap_or_default().split(',')) {
            let mut parts = range.split(';').map(str::trim);
            let kind = parts.next().unwrap_or_default();
            if parts.any(|part| part.strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0))) {
                continue;
            }
            let is = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(kind));
            accept.json |= is(&[JSON, "application/*", "*/*"]);
            accept.events |= is(&[EVENT_STREAM, "text/*"]);
        }
        accept
    }
}

pub fn has_content_type(headers: &HeaderMap, wanted: &str) -> bool {
    let given = headers.get(CONTENT_TYPE).and_then(|given| given.to_str().ok()?.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(wanted))
}

/// A proxy may act on these headers, so they must say what the body says, and only once.
pub fn check_against_body(headers: &HeaderMap, call: &CallRequest) -> McpResult<()> {
    let mismatch = |problem: String| Err(ErrorData::header_mismatch(problem, None));
    let only = |name: &str| {
        let mut values = headers.get_all(name).iter();
        match (values.next().map(|value| value.to_str()), values.next()) {
            (None, _) => Ok(None),
            (Some(Ok(value)), None) => Ok(Some(value)),
            _ => Err(ErrorData::header_mismatch(format!("the header {name} is repeated or unreadable"), None)),
        }
    };
    let version = only("mcp-protocol-version")?;
    match (version, &call.meta.version) {
        (given, Some(own)) if given != Some(own.as_str()) => {
            return mismatch("the header mcp-protocol-version must be the protocolVersion in `_meta`".into());
        }
        (Some(given), None) if !ProtocolVersion::KNOWN_VERSIONS.iter().any(|known| known.as_str() == given) => {
            return Err(ErrorData::invalid_request("the header mcp-protocol-version names an unknown revision", None));
        }
        _ => {}
    }
    if !version.is_some_and(message::is_stateless) {
        return Ok(());
    }
    call.check_meta(false)?;
    if only("mcp-method")? != Some(call.method.as_str()) {
        return mismatch(format!("the header mcp-method must be {}", call.method.as_str()));
    }
    let name = only("mcp-name")?.unwrap_or_default();
    let matches = match name.strip_prefix("=?base64?").and_then(|encoded| encoded.strip_suffix("?=")) {
        Some(encoded) => BASE64_STANDARD.decode(encoded).is_ok_and(|decoded| decoded == call.name.as_bytes()),
        None => name == call.name,
    };
    if matches { Ok(()) } else { mismatch("the header mcp-name must be the name or the URI in `params`".into()) }
}
