//! `/auth/login` and `/auth/callback`: signing in at the company's OpenID Connect provider.
//!
//! A sign-in that has begun is only a cookie, so any replica can finish it, and no other browser can.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::cookies::{self, SESSION_COOKIE};
use super::login::SESSION_LIFETIME;
use super::page::{self, ErrorPage};
use super::return_path::ReturnPath;
use crate::domain::{AuthSettings, Caller, Identity, Principal, Surface};
use crate::error::{Error, ErrorKind, Result};
use crate::oidc::{Provider, SignInSecret};
use crate::server::ServerState;
use crate::server::rate_limit::AddressLimit;
use crate::store::AuditRow;
use crate::value::json;

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(900);
const LIMIT: AddressLimit = AddressLimit { what: "sign-in requests", per_minute: 120 };

#[derive(Deserialize)]
pub struct LoginQuery {
    next: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CallbackQuery {
    state: String,
    code: String,
    iss: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

pub async fn begin(
    State(server): State<Arc<ServerState>>,
    Query(query): Query<LoginQuery>,
    request: Parts,
) -> Result<Response, Response> {
    let settings = admit(&server, &request)?;
    let headers = &request.headers;
    let next = match query.next {
        Some(path) => ReturnPath::parse(&path),
        None => ReturnPath::remembered(headers),
    };
    let secret = SignInSecret::generate();
    let provider = Provider::discover(&settings).await;
    let url = provider.and_then(|provider| provider.authorization_url(&callback_url(&server, headers), &secret));
    let url = url.map_err(|error| failure_page(&server, error, next.as_ref()))?;
    let value = format!("{}.{}", secret.0, next.as_ref().map(ReturnPath::encode).unwrap_or_default());
    let cookie = cookies::set(&server, headers, &cookie_name(&secret.state()), &value, SIGN_IN_TIMEOUT);
    Ok(([cookie], Redirect::to(url.as_str())).into_response())
}

pub async fn finish(
    State(server): State<Arc<ServerState>>,
    Query(query): Query<CallbackQuery>,
    request: Parts,
) -> Result<Response, Response> {
    let settings = admit(&server, &request)?;
    let headers = &request.headers;
    let Some((secret, next)) = begun_sign_in(headers, &query.state) else {
        let error = Error::denied("this browser did not begin that sign-in, or it took too long");
        return Err(failure_page(&server, error, None));
    };
    let end_sign_in = cookies::clear(&server, headers, &cookie_name(&query.state));
    let identity = identify(&settings, &callback_url(&server, headers), &secret, query).await;
    let session_id = match start_session(&server, &settings, identity) {
        Ok(session_id) => session_id,
        Err(error) => return Err(([end_sign_in], failure_page(&server, error, next.as_ref())).into_response()),
    };
    let new_cookies = AppendHeaders([
        cookies::set(&server, headers, SESSION_COOKIE, &session_id, session_lifetime(&settings)),
        ReturnPath::forget(&server, headers),
        end_sign_in,
    ]);
    Ok((new_cookies, Redirect::to(next.as_ref().map_or("/", ReturnPath::as_str))).into_response())
}

#[allow(clippy::result_large_err)] // The error is the response.
fn admit(server: &ServerState, request: &Parts) -> Result<AuthSettings, Response> {
    server.check_host(&request.headers)?;
    server.check_address_limit(request, LIMIT, page::refusal)?;
    server.hub.snapshot().catalog().settings.auth.clone().ok_or_else(|| {
        let error = Error::invalid("this hub has no `auth`").hint("get a sign-in link with `hubrun login NAME`");
        ErrorPage::not_found(error).into_response()
    })
}

fn callback_url(server: &ServerState, headers: &HeaderMap) -> String {
    format!("{}/auth/callback", server.origin(headers))
}

/// Each sign-in has its own, so that two tabs do not disturb each other.
fn cookie_name(state: &str) -> String {
    format!("hubrun_auth_{state:.8}")
}

fn begun_sign_in(headers: &HeaderMap, state: &str) -> Option<(SignInSecret, Option<ReturnPath>)> {
    let (secret, next) = cookies::get(headers, &cookie_name(state))?.split_once('.')?;
    let secret = SignInSecret(secret.to_owned());
    (secret.state() == state).then(|| (secret, ReturnPath::decode(next)))
}

async fn identify(
    settings: &AuthSettings,
    callback_url: &str,
    secret: &SignInSecret,
    query: CallbackQuery,
) -> Result<Identity> {
    if query.iss.is_some_and(|issuer| settings.issuer != Ok(issuer)) {
        return Err(Error::invalid("the answer is from another provider"));
    }
    if let Some(error) = query.error {
        let reason = query.error_description.unwrap_or(error);
        return Err(Error::invalid(format!("the provider did not sign you in: {reason:.300}")));
    }
    Provider::discover(settings).await?.identify(callback_url, secret, &query.code).await
}

/// Returns the session's id. Only what the provider has vouched for is audited, so a stranger cannot fill the log.
fn start_session(server: &ServerState, settings: &AuthSettings, identity: Result<Identity>) -> Result<String> {
    let store = server.hub.store();
    let details = identity.as_ref().map_or_else(
        |_| json!({}),
        |identity| json!({ "email": identity.email, "issuer": identity.issuer, "groups": identity.groups }),
    );
    let audit_row = |principal| AuditRow::action(&Caller::on_surface(principal, Surface::Web), "login", details);
    let name = match identity.and_then(|identity| store.record_sign_in(settings, &identity)) {
        Ok(name) => name,
        Err(refusal) if refusal.kind() == ErrorKind::Denied => {
            store.record_in_database(&audit_row(Principal::Anonymous).refused(&refusal))?;
            return Err(refusal);
        }
        Err(error) => return Err(error),
    };
    store.record_in_database(&audit_row(Principal::Person(name.clone())))?;
    for warning in store.name_case_warnings()?.iter().filter(|warning| warning.contains(&name)) {
        tracing::warn!("{warning}");
    }
    store.create_web_session(&name, session_lifetime(settings), None)
}

fn session_lifetime(settings: &AuthSettings) -> Duration {
    settings.lifetime.min(SESSION_LIFETIME)
}

fn failure_page(server: &ServerState, error: Error, next: Option<&ReturnPath>) -> Response {
    let mut error = server.hub.mask().error(error);
    let mut status = StatusCode::FORBIDDEN;
    if error.kind() == ErrorKind::Failed || error.location().is_some() {
        tracing::warn!("a sign-in failed: {error}");
        error = error.hint("a link from `hubrun login NAME` works without the provider");
        status = StatusCode::BAD_GATEWAY;
    }
    let values = json!({
        "title": "You are not signed in",
        "text": error.message(),
        "hints": error.hints(),
        "onward": next.map_or("/", ReturnPath::as_str),
        "button": "Try again",
    });
    page::render(status, "message", &values)
}
