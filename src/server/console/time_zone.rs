//! The one time zone in which a page shows times, and reads those that a filter is given.

use axum::http::request::Parts;
use jiff::tz::TimeZone;
use url::form_urlencoded;

use super::cookies;
use crate::clock;

/// The page's script sets it to the browser's zone.
const ZONE_COOKIE: &str = "hubrun_zone";

/// An address names its zone, so that it means the same to everyone.
pub fn zone_of(request: &Parts) -> TimeZone {
    let mut query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    let named = query.find(|(name, _)| name == "zone").and_then(|(_, zone)| clock::zone(&zone).ok());
    let of_browser = || TimeZone::get(cookies::find(&request.headers, ZONE_COOKIE)?).ok();
    named.or_else(of_browser).unwrap_or(TimeZone::UTC)
}
