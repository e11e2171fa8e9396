//! Rate limits, counted in fixed windows: for each token, and for each address on the routes that need no token.
#![allow(clippy::result_large_err)] // The error is the response.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;

use super::ServerState;
use super::errors::error_response;
use crate::domain::Dispatcher;
use crate::error::Error;
use crate::{clock, net};

/// In a window with more keys than this, the further ones share one count.
const MAX_KEYS: usize = 100_000;

#[derive(Default)]
pub struct RateLimiter(Mutex<RateWindow>);

#[derive(Default)]
struct RateWindow {
    number: i64,
    requests: HashMap<String, u32>,
}

impl RateLimiter {
    /// Counts a request, and returns how many `key` has made in this window, this one included.
    fn count_request(&self, key: &str, window_number: i64) -> u32 {
        let mut window = self.0.lock();
        if window.number != window_number {
            window.number = window_number;
            window.requests.clear();
        }
        let has_room = window.requests.len() < MAX_KEYS || window.requests.contains_key(key);
        let count = window.requests.entry(if has_room { key } else { "others" }.to_owned()).or_default();
        *count = count.saturating_add(1);
        *count
    }
}

/// How many requests of one kind an address may make in a minute.
#[derive(Clone, Copy)]
pub struct AddressLimit {
    pub what: &'static str,
    pub per_minute: u32,
}

impl ServerState {
    /// Counts the request against the token's limit.
    pub(super) fn check_rate_limit(&self, token_id: &str) -> Result<(), Response> {
        let max_requests = self.hub.snapshot().limits().rate;
        if self.token_rates.count_request(token_id, clock::now() / 1000) <= max_requests {
            return Ok(());
        }
        let error = Error::failed(format!("a token may make {max_requests} requests a second"))
            .hint("to allow more, raise the hub's `limits.rate`");
        Err(([(RETRY_AFTER, "1")], error_response(StatusCode::TOO_MANY_REQUESTS, &error)).into_response())
    }

    /// Counts the request against its address's limit. `refuse` makes the body of the refusal.
    pub(super) fn check_address_limit(
        &self,
        request: &Parts,
        AddressLimit { what, per_minute }: AddressLimit,
        refuse: impl FnOnce(Error) -> Response,
    ) -> Result<(), Response> {
        let second = clock::now() / 1000;
        let key = format!("{what} {:?}", self.client_network(request));
        if self.address_rates.count_request(&key, second / 60) <= per_minute {
            return Ok(());
        }
        let error = Error::denied(format!("an address may make {per_minute} {what} a minute; try again shortly"));
        let retry_after = [(RETRY_AFTER, (60 - second % 60).to_string())];
        Err((StatusCode::TOO_MANY_REQUESTS, retry_after, refuse(error)).into_response())
    }

    /// Behind a proxy, the client is the address that the proxy added last. One IPv6 subscriber has a whole /64.
    fn client_network(&self, request: &Parts) -> Option<IpAddr> {
        let peer = request.extensions.get::<SocketAddr>()?.ip();
        let is_from_proxy = self.access.url.is_some() && !net::is_public(peer);
        let header = request.headers.get_all("x-forwarded-for").iter().next_back().filter(|_| is_from_proxy);
        let forwarded = header.and_then(|header| header.to_str().ok()?.rsplit(',').next()).map(str::trim);
        // Some proxies add the port.
        let forwarded =
            forwarded.and_then(|text| text.parse().or(text.parse().map(|address: SocketAddr| address.ip())).ok());
        Some(match forwarded.unwrap_or(peer).to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}
