//! The checks that come before anything else is done with a request: its Host, its Origin, its token and its rate.
#![allow(clippy::result_large_err)] // The error is the response.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use super::ServerState;
use super::errors::error_response;
use super::oauth::Issuer;
use crate::domain::{Caller, Surface};
use crate::error::Error;
use crate::hub::Hub;
use crate::store::{Token, TokenKind};

const QUICK_BODY: Duration = Duration::from_millis(5);
const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_secs(60);

impl ServerState {
    /// With DNS rebinding, a web page can read this machine's responses. Its name then appears in Host.
    pub(super) fn check_host(&self, headers: &HeaderMap) -> Result<Authority, Response> {
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = host.filter(|host| !host.as_str().contains('@') && self.is_allowed_host(host.host()));
        host.ok_or_else(|| {
            let error =
                Error::denied("this server does not accept that Host header").hint("start it with `--allow-host NAME`");
            error_response(StatusCode::FORBIDDEN, &error)
        })
    }

    /// The origin at which the request's sender reaches the hub. The Host must have been checked.
    pub(super) fn origin(&self, headers: &HeaderMap) -> String {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        self.access.url.clone().unwrap_or_else(|| format!("http://{host}"))
    }

    /// Refuses requests from other sites' pages.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Result<(), Response> {
        let host = self.check_host(headers)?;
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

    /// Checks the bearer token and its rate limit. It is looked up for every request, so revoking it works at once.
    pub(super) fn authenticate(&self, headers: &HeaderMap) -> Result<Token, Response> {
        let token = look_up(headers, |secret| self.hub.store().token(secret))?;
        self.check_rate_limit(&token.id)?;
        Ok(token)
    }

    /// Like `authenticate`, for `/mcp`, which alone takes OAuth's access tokens too. Returns the id of the token or the
    /// grant, and the caller.
    pub(super) fn authenticate_for_mcp(&self, headers: &HeaderMap) -> Result<(String, Caller), Response> {
        let found = look_up(headers, |secret| self.find_mcp_caller(secret));
        let (id, caller) = found.map_err(|refusal| self.point_to_oauth(headers, refusal))?;
        self.check_rate_limit(&id)?;
        Ok((id, caller))
    }

    fn find_mcp_caller(&self, secret: &str) -> Result<Option<(String, Caller)>, Error> {
        let store = self.hub.store();
        if secret.starts_with(TokenKind::Access.prefix()) {
            return Ok(store.oauth_access(secret)?.map(|grant| (grant.id.clone(), grant.caller())));
        }
        Ok(store.token(secret)?.map(|token| (token.id.clone(), token.caller(Surface::Mcp))))
    }

    /// Reads the body of an authenticated request. A client could hold its end back until after its token is revoked,
    /// so the token is looked up again if the body had to be waited for.
    pub(super) async fn read_body<T>(
        &self,
        headers: &HeaderMap,
        reading: impl Future<Output = T>,
    ) -> Result<T, Response> {
        let began = Instant::now();
        let body = reading.await;
        if began.elapsed() > QUICK_BODY && headers.contains_key(AUTHORIZATION) {
            look_up(headers, |secret| self.find_mcp_caller(secret))?;
        }
        Ok(body)
    }

    fn point_to_oauth(&self, headers: &HeaderMap, mut refusal: Response) -> Response {
        if refusal.status() == StatusCode::UNAUTHORIZED
            && let Ok(issuer) = Issuer::new(self.origin(headers))
            && let Ok(challenge) = issuer.challenge(bearer_token(headers).is_some()).try_into()
        {
            refusal.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        refusal
    }
}

/// Returns once the token or grant with this id no longer works. It ends the streams that were opened with it.
pub async fn until_revoked(hub: Hub, id: String) {
    let mut changes = hub.changes();
    let opened = Instant::now();
    let works = || {
        // A grant outlasts the access token that opened the stream.
        let may_be_oauth = opened.elapsed() < TokenKind::Access.lifetime();
        Ok::<_, Error>(hub.store().has_token(&id)? || (may_be_oauth && hub.store().has_oauth_grant(&id)?))
    };
    // An outage of the database ends no stream.
    while works().unwrap_or(true) {
        _ = tokio::time::timeout(EXPIRY_CHECK_INTERVAL, changes.changed()).await;
    }
}

fn look_up<T>(headers: &HeaderMap, find: impl FnOnce(&str) -> Result<Option<T>, Error>) -> Result<T, Response> {
    let secret = bearer_token(headers).ok_or_else(|| unauthorized("the request has no bearer token"))?;
    let found = find(secret).map_err(|error| {
        tracing::error!("a request is refused: {error}");
        let refusal = Error::denied("tokens cannot be checked right now; try again");
        error_response(StatusCode::SERVICE_UNAVAILABLE, &refusal)
    })?;
    found.ok_or_else(|| unauthorized("the token is wrong, revoked or expired"))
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

/// Extracts the caller of an API request, and its body.
pub struct BearerWithBody(pub Caller, pub Bytes);

impl FromRequest<Arc<ServerState>> for BearerWithBody {
    type Rejection = Response;

    async fn from_request(request: Request, server: &Arc<ServerState>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let Bearer(caller) = Bearer::from_request_parts(&mut parts, server).await?;
        let headers = std::mem::take(&mut parts.headers);
        let body = server.read_body(&headers, Bytes::from_request(Request::from_parts(parts, body), server)).await?;
        Ok(Self(caller, body.map_err(IntoResponse::into_response)?))
    }
}
