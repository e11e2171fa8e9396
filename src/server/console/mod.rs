//! The console: web pages that are rendered on the server. People see only what their permissions allow.
//!
//! - Each page has a file of handlers here, and a template in `pages/`.
//! - [`user::ConsoleUser`] is the signed-in person. A handler that takes one is reached only after sign-in.
//! - [`form::PostedForm`] is a form whose CSRF token has been checked, and which is not a repeat.
//! - A form is answered with a redirect, and the next page shows its outcome as a [`notice`].
//! - [`page::ErrorPage`] shows an error to the person.

mod approvals;
mod audit;
mod audit_export;
mod chat;
mod connect;
mod connectors;
mod consent;
mod cookies;
mod filters;
mod form;
mod login;
mod markdown;
mod middleware;
mod notice;
mod overview;
mod page;
mod people;
mod people_actions;
mod result;
mod return_path;
mod run_actions;
mod runs;
mod schedules;
mod servers;
mod source;
mod sso;
mod submission;
mod time_range;
mod time_zone;
mod tool_call;
mod tool_form;
mod tools;
mod user;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{from_fn_with_state, map_response};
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

pub fn routes(server: &Arc<ServerState>) -> Router<Arc<ServerState>> {
    let asset = |mime_type: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, mime_type)], text));
    let script = |text| asset("text/javascript; charset=utf-8", text);
    Router::new()
        .route("/", get(overview::show))
        .route("/tools", get(tools::list))
        .route("/tools/{name}", get(tools::show).post(tool_call::submit))
        .route("/runs", get(runs::list))
        .route("/runs/{id}", get(runs::show).post(run_actions::submit))
        .route("/schedules", get(schedules::list).post(schedules::submit))
        .route("/approvals", get(approvals::list))
        .route("/approvals/{id}", get(approvals::show).post(approvals::submit))
        .route("/audit", get(audit::list))
        .route("/audit/export", get(audit_export::download))
        .route("/audit/{id}", get(audit::show))
        .route("/people", get(people::list).post(people_actions::submit))
        .route("/people/{name}", get(people::show))
        .route("/source", get(source::show))
        .route("/chat", get(chat::show).post(chat::send))
        .route("/chat/rename", post(chat::rename))
        .route("/chat/delete", post(chat::delete))
        .route("/connectors", get(connectors::list).post(servers::submit))
        .route("/connectors/{name}", get(connectors::show))
        .route("/connect/callback", get(connect::callback))
        .route("/connect/{id}", get(connect::begin))
        .route("/connect/{id}/done", get(connect::done))
        .route("/login/{code}", get(login::show).post(login::sign_in))
        .route("/logout", post(login::sign_out))
        .fallback(page::not_found)
        .layer(from_fn_with_state(server.clone(), middleware::handle))
        .route("/assets/console.css", asset("text/css; charset=utf-8", include_str!("assets/console.css")))
        .route("/assets/console.js", script(include_str!("assets/console.js")))
        .route("/assets/chat.js", script(include_str!("assets/chat.js")))
        .route("/assets/forms.js", script(include_str!("assets/forms.js")))
        .route("/assets/live.js", script(include_str!("assets/live.js")))
        .route("/assets/morph.js", script(include_str!("assets/morph.js")))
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
