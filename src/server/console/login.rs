//! Signing in with a link, and signing out.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::header::REFRESH;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect};

use super::cookies::{self, SESSION_COOKIE};
use super::form::PostedForm;
use super::page::{self, PageResult};
use super::return_path::ReturnPath;
use crate::error::Error;
use crate::server::ServerState;
use crate::value::json;

pub const SESSION_LIFETIME: Duration = Duration::from_secs(14 * 86_400);

/// Chat and mail programs fetch a link to preview it, so a GET does not use the link up.
pub async fn show(State(server): State<Arc<ServerState>>, Path(code): Path<String>, headers: HeaderMap) -> PageResult {
    if let Err(refusal) = server.check_origin(&headers) {
        return Ok(refusal);
    }
    let link = server.hub.store().sign_in_link(&code).map_err(with_new_link_hint)?;
    Ok(page::render(StatusCode::OK, "login", &json!({ "name": link.person, "code": code })))
}

fn with_new_link_hint(refusal: Error) -> Error {
    refusal.hint("an admin can make a new link on the People page")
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
    let link = store.use_link(&code, None).map_err(with_new_link_hint)?;
    let session_id = store.create_web_session(&link.person, SESSION_LIFETIME, Some(&code))?;
    let new_cookies = AppendHeaders([
        cookies::set(&server, &headers, SESSION_COOKIE, &session_id, SESSION_LIFETIME),
        ReturnPath::forget(&server, &headers),
    ]);
    let return_path = ReturnPath::remembered(&headers);
    let next = return_path.as_ref().map_or("/", ReturnPath::as_str);
    if !next.starts_with("/connect/") && !next.starts_with("/oauth/") {
        return Ok((new_cookies, Redirect::to(next)).into_response());
    }
    // These may redirect to another site, and the content security policy forbids a form's redirects to leave the
    // console. So a page is shown first, and it refreshes to them.
    let values = json!({ "title": "Signed in", "text": "You can now go on.", "onward": next });
    let page = page::render(StatusCode::OK, "message", &values);
    Ok((new_cookies, [(REFRESH, format!("0; url={next}"))], page).into_response())
}

pub async fn sign_out(headers: HeaderMap, PostedForm(user, _): PostedForm) -> PageResult {
    user.hub.store().end_web_session(&user.session_id)?;
    Ok(([cookies::clear(&user.server, &headers, SESSION_COOKIE)], Redirect::to("/")).into_response())
}
