//! The checks that come before anything else is done with a request: its Host, its Origin, its token and its rate.
#![allow(clippy::result_large_err)] // The error is the response.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use super::ServerState;
use super::errors::error_response;
use crate::clock;
use crate::domain::{Caller, Dispatcher, Surface};
use crate::error::Error;
use crate::store::Token;

impl ServerState {
    /// Refuses requests from other sites. A web page can send requests to this machine, and with DNS rebinding it can
    /// read the responses. Its name then appears in Host or in Origin.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Result<(), Response> {
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let Some(host) = host.filter(|host| self.is_allowed_host(host.host())) else {
            let error =
                Error::denied("this server does not accept that Host header").hint("start it with `--allow-host NAME`");
            return Err(error_response(StatusCode::FORBIDDEN, &error));
        };
        let is_same_site = |origin: &HeaderValue| {
            origin_authority(origin).is_some_and(|origin| origin == host || self.is_listed_host(origin.host()))
        };
        if !headers.get_all(ORIGIN).iter().all(is_same_site) {
            let error = Error::denied("requests from other sites' pages are refused");
            return Err(error_response(StatusCode::FORBIDDEN, &error));
        }
        Ok(())
    }

    fn is_allowed_host(&self, name: &str) -> bool {
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.is_listed_host(name)
    }

    fn is_listed_host(&self, name: &str) -> bool {
        self.access.hosts.iter().any(|host| host.eq_ignore_ascii_case(name))
    }

    /// Counts the request against the token's limit.
    pub(super) fn check_rate_limit(&self, token_id: &str) -> Result<(), Response> {
        let second = clock::now() / 1000;
        let max_requests = self.hub.snapshot().limits().rate;
        if self.rate_limiter.count_request(token_id, second) <= max_requests {
            return Ok(());
        }
        let error = Error::failed(format!("a token may make {max_requests} requests a second"))
            .hint("to allow more, raise the hub's `limits.rate`");
        Err(([(RETRY_AFTER, "1")], error_response(StatusCode::TOO_MANY_REQUESTS, &error)).into_response())
    }

    /// Checks the bearer token and its rate limit. It is looked up for every request, so revoking it works at once.
    pub(super) fn authenticate(&self, headers: &HeaderMap) -> Result<Token, Response> {
        let Some(secret) = bearer_token(headers) else {
            return Err(unauthorized("the request has no bearer token"));
        };
        match self.hub.store().token(secret) {
            Ok(Some(token)) => {
                self.check_rate_limit(&token.id)?;
                Ok(token)
            }
            Ok(None) => Err(unauthorized("the token is wrong, revoked or expired")),
            Err(error) => {
                tracing::error!("a request is refused: {error}");
                let refusal = Error::denied("tokens cannot be checked right now; try again");
                Err(error_response(StatusCode::SERVICE_UNAVAILABLE, &refusal))
            }
        }
    }
}

fn origin_authority(origin: &HeaderValue) -> Option<Authority> {
    let (_scheme, authority) = origin.to_str().ok()?.split_once("://")?;
    authority.parse().ok()
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn unauthorized(message: &str) -> Response {
    let error = Error::denied(message)
        .hint("create one with `hubrun token create NAME`, and send it as `Authorization: Bearer TOKEN`");
    let mut response = error_response(StatusCode::UNAUTHORIZED, &error);
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

/// Extracts the caller of an API request from its bearer token.
pub struct Bearer(pub Caller);

impl FromRequestParts<Arc<ServerState>> for Bearer {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, server: &Arc<ServerState>) -> Result<Self, Response> {
        server.check_origin(&request.headers)?;
        let token = server.authenticate(&request.headers)?;
        Ok(Self(Caller { session: None, ..token.caller(Surface::Api) }))
    }
}
