//! What happens around every page's handler.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{CONTENT_TYPE, LOCATION};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::page::{self, ErrorPage};
use super::submission::Submission;
use super::user::ConsoleUser;
use crate::server::ServerState;

/// Marks a form that the page's script has sent.
const SCRIPT_HEADER: &str = "x-hubrun-fetch";
const LOCATION_HEADER: &str = "x-hubrun-location";

pub async fn handle(State(server): State<Arc<ServerState>>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let request = Request::from_parts(parts.clone(), body);
    let mut response = if parts.method == Method::POST {
        submit(server.clone(), request, next).await
    } else {
        next.run(request).await
    };

    // The script decides whether to update the page or to leave it, so the redirect must not be followed for it.
    if parts.headers.contains_key(SCRIPT_HEADER)
        && let Some(location) = response.headers_mut().remove(LOCATION)
    {
        *response.status_mut() = StatusCode::NO_CONTENT;
        response.headers_mut().insert(LOCATION_HEADER, location);
    }
    // The router refuses an address that it cannot decode with a line of text.
    let is_text = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if response.status() == StatusCode::BAD_REQUEST && is_text {
        response = page::not_found(parts.uri.clone()).await;
    }
    if let Some(error) = response.extensions_mut().remove::<ErrorPage>()
        && let Ok(user) = ConsoleUser::from_request_parts(&mut parts, &server).await
    {
        let mut values = user.explain(&error.error);
        values["title"] = error.title().into();
        return user.render_with_status(error.status, "message", values).unwrap_or(response);
    }
    response
}

/// A browser that is sent elsewhere, as by a second click, drops its connection. That must not stop an action halfway.
async fn submit(server: Arc<ServerState>, mut request: Request, next: Next) -> Response {
    let submission = Submission::default();
    request.extensions_mut().insert(submission.clone());
    let task = tokio::spawn(async move {
        let response = next.run(request).await;
        if let Err(error) = submission.finish(server.hub.store(), &response) {
            tracing::warn!("the answer to a form cannot be stored: {error}");
        }
        response
    });
    task.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
