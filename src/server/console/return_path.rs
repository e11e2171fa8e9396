//! The page that someone opened while signed out, to which they return after signing in.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::cookies;
use crate::server::ServerState;

const COOKIE: &str = "hubrun_back";
const COOKIE_LIFETIME: Duration = Duration::from_secs(900);
/// A cookie has at most 4,096 bytes, and base64 makes the path a third longer.
const MAX_BYTES: usize = 2800;

/// A path with its query, which no browser takes for another site.
pub struct ReturnPath(String);

impl ReturnPath {
    /// Browsers read a backslash as a slash, and skip tabs and line breaks.
    pub fn parse(path: &str) -> Option<Self> {
        let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        let is_local = path.starts_with('/') && !path.starts_with("//");
        (is_plain && is_local && path.len() <= MAX_BYTES).then(|| Self(path.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns it in a form that a cookie can hold.
    pub fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(&self.0)
    }

    pub fn decode(encoded: &str) -> Option<Self> {
        Self::parse(str::from_utf8(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()?)
    }

    pub fn remembered(request: &HeaderMap) -> Option<Self> {
        Self::decode(cookies::get(request, COOKIE)?)
    }

    pub fn remember(&self, server: &ServerState, request: &HeaderMap) -> (HeaderName, String) {
        cookies::set(server, request, COOKIE, &self.encode(), COOKIE_LIFETIME)
    }

    pub fn forget(server: &ServerState, request: &HeaderMap) -> (HeaderName, String) {
        cookies::clear(server, request, COOKIE)
    }
}
