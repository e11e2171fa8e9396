//! `/oauth/register`: dynamic client registration (RFC 7591).

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use super::client_metadata::{ClientMetadata, MAX_METADATA_BYTES, invalid_metadata};
use super::errors::OAuthError;
use super::issuer::{AUTH_METHODS, Issuer, SCOPE};
use crate::clock;
use crate::server::ServerState;
use crate::server::rate_limit::AddressLimit;
use crate::store::OAuthClient;
use crate::value::{ByteSize, json};

const LIMIT: AddressLimit = AddressLimit { what: "registrations", per_minute: 30 };

pub async fn register(
    State(server): State<Arc<ServerState>>,
    _: Issuer,
    request: Parts,
    body: Body,
) -> Result<Response, OAuthError> {
    if let Err(refusal) = server.check_address_limit(&request, LIMIT, OAuthError::rate_limited) {
        return Ok(refusal);
    }
    let too_large = |_| invalid_metadata(format!("the body is over {}", ByteSize(MAX_METADATA_BYTES)));
    let metadata = ClientMetadata::parse(&to_bytes(body, MAX_METADATA_BYTES).await.map_err(too_large)?)?;
    let method = metadata.token_endpoint_auth_method.as_deref().unwrap_or("client_secret_basic");
    if !AUTH_METHODS.contains(&method) {
        return Err(invalid_metadata(format!("`token_endpoint_auth_method` is one of {}", AUTH_METHODS.join(", "))));
    }
    let secret = (method != "none").then(|| format!("hrs_{}", clock::random_hex(32)));
    let client = OAuthClient::new(clock::random_hex(16), metadata.name(), metadata.redirect_uris()?, secret.as_deref());
    server.hub.store().register_oauth_client(&client)?;

    let mut registration = json!({
        "client_id": client.id,
        "client_id_issued_at": clock::now() / 1000,
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "scope": SCOPE,
    });
    if let Some(secret) = secret {
        registration["client_secret"] = secret.into();
        registration["client_secret_expires_at"] = 0.into();
    }
    Ok((StatusCode::CREATED, Json(registration)).into_response())
}
