//! The console: web pages that are rendered on the server. People see only what their permissions allow.
//!
//! - Each page has a file of handlers here, and a template in `pages/`.
//! - [`user::ConsoleUser`] is the signed-in person. A handler that takes one is reached only after sign-in.
//! - [`user::PostedForm`] is a form whose CSRF token has been checked.
//! - [`page::ErrorPage`] shows an error to the person.

mod approvals;
mod audit;
mod chat;
mod connect;
mod connectors;
mod consent;
mod cookies;
mod login;
mod overview;
mod page;
mod people;
mod return_path;
mod runs;
mod sso;
mod tools;
mod user;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};

use super::ServerState;

const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub fn routes() -> Router<Arc<ServerState>> {
    let asset = |mime_type: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, mime_type)], text));
    Router::new()
        .route("/", get(overview::show))
        .route("/tools", get(tools::list))
        .route("/tools/{name}", get(tools::show).post(tools::call))
        .route("/runs", get(runs::list))
        .route("/runs/{id}", get(runs::show).post(runs::submit))
        .route("/approvals", get(approvals::list))
        .route("/approvals/{id}", post(approvals::decide))
        .route("/audit", get(audit::list))
        .route("/people", get(people::list).post(people::submit))
        .route("/chat", get(chat::show).post(chat::send))
        .route("/chat/delete", post(chat::delete))
        .route("/connectors", get(connectors::list).post(connectors::submit))
        .route("/connect/callback", get(connect::callback))
        .route("/connect/{id}", get(connect::begin))
        .route("/connect/{id}/done", get(connect::done))
        .route("/login/{code}", get(login::show).post(login::sign_in))
        .route("/logout", post(login::sign_out))
        .route("/assets/console.css", asset("text/css; charset=utf-8", include_str!("assets/console.css")))
        .route("/assets/console.js", asset("text/javascript; charset=utf-8", include_str!("assets/console.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .layer(map_response(async |response: Response| ([("cross-origin-opener-policy", "same-origin")], response)))
        // An OAuth client may open these in a pop-up window, which that policy would cut off from it.
        .route("/auth/login", get(sso::begin))
        .route("/auth/callback", get(sso::finish))
        .route("/oauth/authorize", get(consent::show).post(consent::decide))
        .layer(map_response(add_security_headers))
}

/// A header that the page has set itself stays.
async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
