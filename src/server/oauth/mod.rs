//! The hub as the OAuth 2.1 authorization server of its own `/mcp`.
//!
//! - [`Issuer`] is the hub's address in that role, and has the metadata by which clients find the rest.
//! - `register` and `client_document` are the two ways in which a client becomes known.
//! - [`AuthorizationRequest`] is a checked request for a person's consent, which the console shows.
//! - `token` issues and revokes tokens. The store has the rules for their reuse.
//!
//! The routes here use no cookie, so any site's pages may call them, as clients that run in a browser do.

mod authorize;
mod client_document;
mod client_metadata;
mod errors;
mod issuer;
mod parameters;
mod redirect_uri;
mod register;
mod token;

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};

pub use authorize::{AuthorizationRequest, Rejection};
pub use issuer::Issuer;

use super::ServerState;

const HEADERS: [(&str, &str); 5] = [
    ("access-control-allow-origin", "*"),
    ("access-control-allow-headers", "authorization, content-type, mcp-protocol-version"),
    ("cache-control", "no-store"),
    ("pragma", "no-cache"),
    ("x-content-type-options", "nosniff"),
];

pub(super) fn routes() -> Router<Arc<ServerState>> {
    let with_preflight = |route: MethodRouter<_>| route.options(async || StatusCode::NO_CONTENT);
    Router::new()
        .route("/.well-known/oauth-protected-resource", with_preflight(get(issuer::resource_metadata)))
        .route("/.well-known/oauth-protected-resource/mcp", with_preflight(get(issuer::resource_metadata)))
        .route("/.well-known/oauth-authorization-server", with_preflight(get(issuer::server_metadata)))
        .route("/oauth/register", with_preflight(post(register::register)))
        .route("/oauth/token", with_preflight(post(token::issue)))
        .route("/oauth/revoke", with_preflight(post(token::revoke)))
        .route_layer(axum::middleware::map_response(add_headers))
}

async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
