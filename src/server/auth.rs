//! What a request must show before anything else is done with it: its Host, its Origin and its token.
#![allow(clippy::result_large_err)] // The error is the response.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;

use super::ServerState;
use super::api::error_response;
use crate::clock;
use crate::domain::{Caller, Dispatcher, Surface};
use crate::error::Error;
use crate::store::Token;

/// This second, and each token's requests in it.
#[derive(Default)]
pub struct Rates(Mutex<(i64, HashMap<String, u32>)>);

impl ServerState {
    /// A web page can send requests to this machine, and with its own DNS can read the answers. It then
    /// shows in Host or in Origin.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Result<(), Response> {
        let listed = |name: &str| self.access.hosts.iter().any(|host| host.eq_ignore_ascii_case(name));
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let is_own = |name: &str| {
            name.eq_ignore_ascii_case("localhost")
                || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || listed(name)
        };
        let Some(host) = host.filter(|host| is_own(host.host())) else {
            let error =
                Error::denied("this server does not answer to that Host").hint("start it with `--allow-host NAME`");
            return Err(error_response(StatusCode::FORBIDDEN, &error));
        };
        let is_same_site = |origin: &HeaderValue| {
            let authority =
                origin.to_str().ok().and_then(|origin| origin.split_once("://")?.1.parse::<Authority>().ok());
            authority.is_some_and(|origin| origin == host || listed(origin.host()))
        };
        if !headers.get_all(ORIGIN).iter().all(is_same_site) {
            return Err(error_response(
                StatusCode::FORBIDDEN,
                &Error::denied("requests from other sites' pages are refused"),
            ));
        }
        Ok(())
    }

    pub(super) fn check_rate_limit(&self, token: &str) -> Result<(), Response> {
        let (second, most, mut counts) = (clock::now() / 1000, self.hub.snapshot().limits().rate, self.rates.0.lock());
        if std::mem::replace(&mut counts.0, second) != second {
            counts.1.clear();
        }
        if *counts.1.entry(token.to_owned()).and_modify(|count| *count = count.saturating_add(1)).or_insert(1) <= most {
            return Ok(());
        }
        let error = Error::failed(format!("a token may make {most} requests a second"))
            .hint("the hub's `limits.rate` sets this");
        Err(([(RETRY_AFTER, "1")], error_response(StatusCode::TOO_MANY_REQUESTS, &error)).into_response())
    }

    /// The token is looked up for every request, so revoking it takes effect at once.
    pub(super) fn authenticate(&self, headers: &HeaderMap) -> Result<Token, Response> {
        let given = headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
        let text = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, text)| text.trim());
        match text.map(|text| self.hub.store().token(text)).transpose().map(Option::flatten) {
            Ok(Some(token)) => self.check_rate_limit(&token.id).map(|()| token),
            Ok(None) => {
                let problem = if text.is_some() {
                    "the token is wrong, revoked or expired"
                } else {
                    "the request has no bearer token"
                };
                let error = Error::denied(problem)
                    .hint("`hubrun token create NAME` makes one; send it as `Authorization: Bearer TOKEN`");
                let mut response = error_response(StatusCode::UNAUTHORIZED, &error);
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                Err(response)
            }
            Err(error) => {
                tracing::error!("a request is refused: {error}");
                Err(error_response(
                    StatusCode::SERVICE_UNAVAILABLE,
                    &Error::denied("tokens cannot be checked just now"),
                ))
            }
        }
    }
}

/// Whoever bears the request's token, on the API.
pub struct Bearer(pub Caller);

impl FromRequestParts<Arc<ServerState>> for Bearer {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, server: &Arc<ServerState>) -> Result<Self, Response> {
        server.check_origin(&request.headers)?;
        server.authenticate(&request.headers).map(|token| Self(Caller { session: None, ..token.caller(Surface::Api) }))
    }
}
