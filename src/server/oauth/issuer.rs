//! The authorization server's address, and the metadata that leads a client from `/mcp` to it.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use url::Url;

use super::errors::OAuthError;
use super::parameters::Parameters;
use crate::net;
use crate::server::ServerState;
use crate::value::{Value, json};

/// The only scope. What a client may call follows from its person's permissions.
pub const SCOPE: &str = "mcp";
pub const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];

pub struct Issuer(String);

impl Issuer {
    /// Fails unless codes and tokens would be safe on their way to `origin`.
    pub fn new(origin: String) -> Result<Self, OAuthError> {
        if !Url::parse(&origin).is_ok_and(|url| net::is_secure(&url)) {
            let description = "OAuth needs HTTPS: put a proxy before the hub, and serve it with `--url https://NAME`";
            return Err(OAuthError::invalid_request(description));
        }
        Ok(Self(origin))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the `WWW-Authenticate` of a 401 from `/mcp`.
    pub fn challenge(&self, had_token: bool) -> String {
        let error = if had_token { ", error=\"invalid_token\"" } else { "" };
        format!(
            "Bearer resource_metadata=\"{}/.well-known/oauth-protected-resource/mcp\", scope=\"{SCOPE}\"{error}",
            self.0
        )
    }

    /// Clients of the 2025-03-26 protocol name no resource, and there is only one that they can mean.
    pub fn check_resource(&self, parameters: &Parameters) -> Result<(), OAuthError> {
        let own = ["/", "/mcp", "/mcp/"].map(|path| Url::parse(&format!("{}{path}", self.0)));
        if parameters.all("resource").all(|resource| own.contains(&Url::parse(resource))) {
            return Ok(());
        }
        Err(OAuthError::new("invalid_target", format!("this server issues tokens only for {}/mcp", self.0)))
    }
}

impl FromRequestParts<Arc<ServerState>> for Issuer {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, server: &Arc<ServerState>) -> Result<Self, Response> {
        server.check_host(&request.headers)?;
        Self::new(server.origin(&request.headers)).map_err(|error| (StatusCode::NOT_FOUND, error).into_response())
    }
}

/// RFC 9728.
pub async fn resource_metadata(Issuer(origin): Issuer) -> Json<Value> {
    Json(json!({
        "resource": format!("{origin}/mcp"),
        "authorization_servers": [origin],
        "scopes_supported": [SCOPE],
        "bearer_methods_supported": ["header"],
    }))
}

/// RFC 8414.
pub async fn server_metadata(State(server): State<Arc<ServerState>>, Issuer(origin): Issuer) -> Json<Value> {
    Json(json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/oauth/authorize"),
        "token_endpoint": format!("{origin}/oauth/token"),
        "registration_endpoint": format!("{origin}/oauth/register"),
        "revocation_endpoint": format!("{origin}/oauth/revoke"),
        "scopes_supported": [SCOPE],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "client_id_metadata_document_supported": server.access.client_documents,
        "authorization_response_iss_parameter_supported": true,
    }))
}
