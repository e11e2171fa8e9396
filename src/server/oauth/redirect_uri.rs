//! Which redirect URIs a client may register, and when a requested one equals a registered one.

use url::Url;

const LOOPBACK_ORIGINS: [&str; 3] = ["http://127.0.0.1", "http://[::1]", "http://localhost"];
const MAX_BYTES: usize = 1000;

/// It must use HTTPS or lead to the person's own machine. A user name could be mistaken for the host.
pub fn is_acceptable(uri: &str) -> bool {
    let Ok(url) = Url::parse(uri) else { return false };
    (uri.starts_with("https://") || is_loopback(uri))
        && uri.len() <= MAX_BYTES
        && uri.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'#' | b'\\' | b'*'))
        && url.username().is_empty()
        && url.password().is_none()
}

/// A program on the person's machine listens on whichever port is free, so there the port may differ.
pub fn matches(registered: &str, requested: &str) -> bool {
    registered == requested || (is_loopback(requested) && without_port(requested) == without_port(registered))
}

pub fn is_loopback(uri: &str) -> bool {
    without_port(uri).is_some()
}

/// Returns what comes before and after the port of a loopback URI.
fn without_port(uri: &str) -> Option<(&str, &str)> {
    let origin = LOOPBACK_ORIGINS.into_iter().find(|origin| uri.starts_with(origin))?;
    let rest = &uri[origin.len()..];
    let (port, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let is_port = |digits: &str| !digits.starts_with('+') && digits.parse::<u16>().is_ok();
    (port.is_empty() || port.strip_prefix(':').is_some_and(is_port)).then_some((origin, path))
}
