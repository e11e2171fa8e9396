//! Signing in and out.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method};
use axum::response::{AppendHeaders, IntoResponse, Redirect};

use super::page::Page;
use super::visitor::{self, COMES_BACK_TO, Posted, VISIT};
use crate::server::Server;

const VISIT_LASTS: Duration = Duration::from_secs(14 * 86_400);

pub async fn enter(
    State(server): State<Arc<Server>>,
    method: Method,
    Path(code): Path<String>,
    headers: HeaderMap,
) -> Page {
    if let Err(refusal) = server.check_origin(&headers) {
        return Ok(refusal);
    }
    // Mail scanners look at a link this way before its reader does.
    if method == Method::HEAD {
        return Ok(().into_response());
    }
    let store = server.hub.store();
    let link = store.use_link(&code, None).map_err(|error| error.hint("`hubrun login NAME` makes another"))?;
    let visit =
        server.set_cookie(&headers, VISIT, &store.begin_visit(&link.person, VISIT_LASTS)?, VISIT_LASTS.as_secs());
    let back = visitor::cookie(&headers, COMES_BACK_TO)
        .filter(|id| !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit()));
    let onward = back.map_or_else(|| "/".to_owned(), |id| format!("/connect/{id}"));
    Ok((AppendHeaders([visit, server.set_cookie(&headers, COMES_BACK_TO, "", 0)]), Redirect::to(&onward))
        .into_response())
}

pub async fn leave(headers: HeaderMap, Posted(visitor, _): Posted) -> Page {
    visitor.hub.store().end_visit(&visitor.cookie)?;
    Ok(([visitor.server.set_cookie(&headers, VISIT, "", 0)], Redirect::to("/")).into_response())
}
