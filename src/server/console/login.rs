//! Signing in and out.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::header::REFRESH;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect};

use super::page::{self, PageResult};
use super::user::{self, PostedForm, RETURN_COOKIE, SESSION_COOKIE};
use crate::error::Error;
use crate::server::ServerState;
use crate::value::json;

const VISIT_LASTS: Duration = Duration::from_secs(14 * 86_400);

/// Chat and mail programs fetch a link to preview it, so this uses nothing up.
pub async fn show(State(server): State<Arc<ServerState>>, Path(code): Path<String>, headers: HeaderMap) -> PageResult {
    if let Err(refusal) = server.check_origin(&headers) {
        return Ok(refusal);
    }
    let link = server.hub.store().sign_in_link(&code).map_err(with_remedy)?;
    Ok(page::render(StatusCode::OK, "login", &json!({ "name": link.person, "code": code })))
}

fn with_remedy(refusal: Error) -> Error {
    refusal.hint("`hubrun login NAME` makes another")
}

pub async fn sign_in(
    State(server): State<Arc<ServerState>>,
    Path(code): Path<String>,
    headers: HeaderMap,
) -> PageResult {
    if let Err(refusal) = server.check_origin(&headers) {
        return Ok(refusal);
    }
    let store = server.hub.store();
    let link = store.use_link(&code, None).map_err(with_remedy)?;
    let visit = server.set_cookie(
        &headers,
        SESSION_COOKIE,
        &store.create_web_session(&link.person, VISIT_LASTS)?,
        VISIT_LASTS.as_secs(),
    );
    let back =
        user::cookie(&headers, RETURN_COOKIE).filter(|id| !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit()));
    let cookies = AppendHeaders([visit, server.set_cookie(&headers, RETURN_COOKIE, "", 0)]);
    let Some(onward) = back.map(|id| format!("/connect/{id}")) else {
        return Ok((cookies, Redirect::to("/")).into_response());
    };
    // That leads on to a provider, and the content policy lets no redirect of a form leave the console.
    let values = json!({ "title": "Signed in", "text": "Next, connect your account.", "onward": onward });
    Ok((cookies, [(REFRESH, format!("0; url={onward}"))], page::render(StatusCode::OK, "message", &values))
        .into_response())
}

pub async fn sign_out(headers: HeaderMap, PostedForm(user, _): PostedForm) -> PageResult {
    user.hub.store().end_web_session(&user.session_id)?;
    Ok(([user.server.set_cookie(&headers, SESSION_COOKIE, "", 0)], Redirect::to("/")).into_response())
}
