//! Signing in and out.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::header::REFRESH;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect};

use super::page::{self, Page};
use super::visitor::{self, COMES_BACK_TO, Posted, VISIT};
use crate::error::Error;
use crate::server::Server;
use crate::value::json;

const VISIT_LASTS: Duration = Duration::from_secs(14 * 86_400);

/// Chat and mail programs fetch a link to preview it, so this uses nothing up.
pub async fn show(State(server): State<Arc<Server>>, Path(code): Path<String>, headers: HeaderMap) -> Page {
    if let Err(refusal) = server.check_origin(&headers) {
        return Ok(refusal);
    }
    let link = server.hub.store().sign_in_link(&code).map_err(with_remedy)?;
    Ok(page::render(StatusCode::OK, "login", &json!({ "name": link.person, "code": code })))
}

fn with_remedy(refusal: Error) -> Error {
    refusal.hint("`hubrun login NAME` makes another")
}

pub async fn enter(State(server): State<Arc<Server>>, Path(code): Path<String>, headers: HeaderMap) -> Page {
    if let Err(refusal) = server.check_origin(&headers) {
        return Ok(refusal);
    }
    let store = server.hub.store();
    let link = store.use_link(&code, None).map_err(with_remedy)?;
    let visit = server.set_cookie(
        &headers,
        VISIT,
        &store.create_web_session(&link.person, VISIT_LASTS)?,
        VISIT_LASTS.as_secs(),
    );
    let back = visitor::cookie(&headers, COMES_BACK_TO)
        .filter(|id| !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit()));
    let cookies = AppendHeaders([visit, server.set_cookie(&headers, COMES_BACK_TO, "", 0)]);
    let Some(onward) = back.map(|id| format!("/connect/{id}")) else {
        return Ok((cookies, Redirect::to("/")).into_response());
    };
    // That leads on to a provider, and the content policy lets no redirect of a form leave the console.
    let values = json!({ "title": "Signed in", "text": "Next, connect your account.", "onward": onward });
    Ok((cookies, [(REFRESH, format!("0; url={onward}"))], page::render(StatusCode::OK, "message", &values))
        .into_response())
}

pub async fn leave(headers: HeaderMap, Posted(visitor, _): Posted) -> Page {
    visitor.hub.store().end_web_session(&visitor.cookie)?;
    Ok(([visitor.server.set_cookie(&headers, VISIT, "", 0)], Redirect::to("/")).into_response())
}
