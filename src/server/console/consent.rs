//! `/oauth/authorize`: a person allows an MCP client to call in their name. They are asked every time.

use std::time::Duration;

use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};

use super::form::PostedForm;
use super::page::{self, PageResult};
use super::user::ConsoleUser;
use crate::access::Grants;
use crate::clock;
use crate::domain::{Caller, DefinitionKind, Principal, Surface};
use crate::error::{Error, Result};
use crate::server::oauth::{AuthorizationRequest, Rejection};
use crate::server::rate_limit::AddressLimit;
use crate::value::{self, Value, json};

const DECISION_TIMEOUT: Duration = Duration::from_secs(900);
const LIMIT: AddressLimit = AddressLimit { what: "authorization requests", per_minute: 120 };
/// It has no `form-action`, which browsers would apply to the redirect to the client, and to the client's own.
const POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; frame-ancestors 'none'; base-uri 'none'";

pub async fn show(user: ConsoleUser, RawQuery(query): RawQuery, parts: Parts) -> PageResult {
    if let Err(refusal) = user.server.check_address_limit(&parts, LIMIT, page::refusal) {
        return Ok(refusal);
    }
    if !matches!(user.caller.principal, Principal::Person(_)) {
        let refusal = Error::denied(format!("a client cannot call as `{}`, who owns the hub", user.caller.name()));
        return Err(refusal.hint("sign in under a name of your own, with a link from `hubrun login NAME`").into());
    }
    let request = match AuthorizationRequest::parse(&user.server, &user.origin, &query.unwrap_or_default()).await {
        Ok(request) => request,
        Err(rejection) => return Ok(reject(rejection)),
    };
    // The form names the stored request, so what is allowed is what was shown.
    let id = clock::random_hex(16);
    user.hub.store().set_transient(&request_key(&user, &id), json!(request), DECISION_TIMEOUT)?;
    let page = page::render(StatusCode::OK, "consent", &describe(&user, &request, &id)?);
    Ok(([(CONTENT_SECURITY_POLICY, POLICY)], page).into_response())
}

fn request_key(user: &ConsoleUser, id: &str) -> String {
    format!("consent {} {id}", user.session_id)
}

fn describe(user: &ConsoleUser, request: &AuthorizationRequest, id: &str) -> Result<Value> {
    let client = Caller { surface: Surface::Mcp, ..user.caller.clone() };
    let snapshot = user.hub.snapshot_for(&client);
    let tools: Vec<_> = snapshot.list_kind(DefinitionKind::Tool, &client).into_iter().map(|tool| tool.name).collect();
    let mut permissions = user.hub.store().permissions_of(&client.principal)?;
    permissions.retain(|_| snapshot.permissions(&client).is_on_trusted_surface());
    permissions.sort();
    permissions.dedup();
    Ok(json!({
        "csrf": user.csrf_token(),
        "request": id,
        "hub": snapshot.catalog().settings.name,
        "person": client.name(),
        "client": request.grant.client_name,
        "publisher": request.publisher(),
        "redirect_host": request.redirect_host(),
        "is_to_loopback": request.is_to_loopback(),
        "permissions": permissions,
        "tools": tools,
    }))
}

fn reject(Rejection { error, answer_url, may_redirect }: Rejection) -> Response {
    if let Some(url) = answer_url.as_ref().filter(|_| may_redirect) {
        return Redirect::to(url).into_response();
    }
    let host = answer_url.as_deref().and_then(|url| url::Url::parse(url).ok()).map(|url| url.authority().to_owned());
    let values = json!({
        "title": "This client cannot connect",
        "text": error.message(),
        "hints": error.hints(),
        "onward": answer_url,
        "button": host.map(|host| format!("Leave for {host}")),
    });
    page::render(StatusCode::BAD_REQUEST, "message", &values)
}

pub async fn decide(PostedForm(user, form): PostedForm) -> PageResult {
    let store = user.hub.store();
    let stored = store.take_transient(&request_key(&user, form.get("request")))?;
    let request: AuthorizationRequest = value::decode(stored.ok_or_else(|| {
        Error::invalid("this request was already answered, or has expired").hint("connect again from your client")
    })?)?;
    let answer_url = if form.get("decision") == "allow" {
        let code = store.create_oauth_grant(&user.caller, &user.session_id, &request.grant)?;
        request.answer_url(&[("code", &code)])
    } else {
        request.answer_url(&[("error", "access_denied")])
    };
    Ok(Redirect::to(&answer_url).into_response())
}
