//! The console's cookies.

use std::time::Duration;

use axum::http::header::{COOKIE, HOST, SET_COOKIE};
use axum::http::{HeaderMap, HeaderName};

use crate::server::ServerState;
use crate::value::digest;

/// The id of the web session.
pub const SESSION_COOKIE: &str = "hubrun";

/// Browsers share cookies between ports, so each hub on a machine needs its own cookie names.
fn name_for_host(request: &HeaderMap, name: &str) -> String {
    format!("{name}_{:.6}", digest(request.get(HOST)))
}

pub fn get<'a>(request: &'a HeaderMap, name: &str) -> Option<&'a str> {
    find(request, &name_for_host(request, name))
}

/// Returns the cookie with exactly this name.
pub fn find<'a>(request: &'a HeaderMap, wanted: &str) -> Option<&'a str> {
    request
        .get_all(COOKIE)
        .iter()
        .flat_map(|header| header.to_str().unwrap_or_default().split(';'))
        .filter_map(|pair| pair.trim().split_once('='))
        .find(|(name, _)| *name == wanted)
        .map(|(_, value)| value)
}

/// Returns the header that sets a cookie. It is `SameSite=Lax`, so that the browser sends it when an OAuth provider
/// redirects back. Forms are protected by their CSRF token.
pub fn set(
    server: &ServerState,
    request: &HeaderMap,
    name: &str,
    value: &str,
    lifetime: Duration,
) -> (HeaderName, String) {
    let name = name_for_host(request, name);
    let max_age = lifetime.as_secs();
    let is_https = server.access.url.as_ref().is_some_and(|url| url.starts_with("https:"));
    let secure = if is_https { "; Secure" } else { "" };
    (SET_COOKIE, format!("{name}={value}; Path=/; Max-Age={max_age}; HttpOnly; SameSite=Lax{secure}"))
}

pub fn clear(server: &ServerState, request: &HeaderMap, name: &str) -> (HeaderName, String) {
    set(server, request, name, "", Duration::ZERO)
}
