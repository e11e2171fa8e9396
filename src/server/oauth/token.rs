//! `/oauth/token` and `/oauth/revoke` (RFC 7009).

use std::sync::Arc;

use axum::Json;
use axum::body::to_bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::client_document::is_document_id;
use super::errors::OAuthError;
use super::issuer::{Issuer, SCOPE};
use super::parameters::Parameters;
use crate::error::{Error, ErrorKind, Result};
use crate::hub::Hub;
use crate::server::ServerState;
use crate::server::rate_limit::AddressLimit;
use crate::store::{IssuedTokens, OAuthGrant, TokenKind};
use crate::value::{Value, json};

const MAX_BODY_BYTES: usize = 16 << 10;
/// A hosted client makes all its users' requests from a few addresses.
const LIMIT: AddressLimit = AddressLimit { what: "token requests", per_minute: 600 };

/// A form from a client that is known and, if it has a secret, has shown it.
pub struct ClientForm {
    hub: Hub,
    issuer: Issuer,
    client_id: String,
    parameters: Parameters,
}

impl FromRequest<Arc<ServerState>> for ClientForm {
    type Rejection = Response;

    async fn from_request(request: Request, server: &Arc<ServerState>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let issuer = Issuer::from_request_parts(&mut parts, server).await?;
        server.check_address_limit(&parts, LIMIT, OAuthError::rate_limited)?;
        let too_large = |_| OAuthError::invalid_request("the body is too large").into_response();
        let parameters = Parameters::parse(&to_bytes(body, MAX_BODY_BYTES).await.map_err(too_large)?);
        let hub = server.hub.clone();
        let client_id = authenticate_client(&hub, &parts.headers, &parameters).map_err(IntoResponse::into_response)?;
        Ok(Self { hub, issuer, client_id, parameters })
    }
}

/// Returns the client's id.
fn authenticate_client(hub: &Hub, headers: &HeaderMap, parameters: &Parameters) -> Result<String, OAuthError> {
    let (form_id, form_secret) = (parameters.optional("client_id")?, parameters.optional("client_secret")?);
    let (id, secret) = match basic_credentials(headers) {
        Some((id, _)) if form_secret.is_some() || form_id.is_some_and(|form_id| form_id != id) => {
            return Err(OAuthError::invalid_request("the client is authenticated in two ways"));
        }
        Some(credentials) => credentials,
        None => (form_id.unwrap_or_default().to_owned(), form_secret.unwrap_or_default().to_owned()),
    };
    if is_document_id(&id) || hub.store().oauth_client(&id)?.is_some_and(|client| client.accepts_secret(&secret)) {
        return Ok(id);
    }
    Err(OAuthError::new("invalid_client", "the form's `client_id` is missing or unknown, or its secret is wrong"))
}

fn basic_credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let text = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (id, secret) = text.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let id = percent_decode_str(id).decode_utf8().ok().filter(|id| !id.contains('\0'))?;
    Some((id.into_owned(), secret.to_owned()))
}

pub async fn issue(form: ClientForm) -> Result<Json<Value>, OAuthError> {
    form.issuer.check_resource(&form.parameters)?;
    let tokens = match form.parameters.required("grant_type")? {
        "authorization_code" => form.exchange_code()?,
        "refresh_token" => form.exchange("refresh_token", TokenKind::Refresh, |_| Ok(()))?,
        _ => {
            let description = "`grant_type` must be authorization_code or refresh_token";
            return Err(OAuthError::new("unsupported_grant_type", description));
        }
    };
    Ok(Json(json!({
        "access_token": tokens.access,
        "token_type": "Bearer",
        "expires_in": TokenKind::Access.lifetime().as_secs(),
        "refresh_token": tokens.refresh,
        "scope": SCOPE,
    })))
}

impl ClientForm {
    fn exchange_code(&self) -> Result<IssuedTokens, OAuthError> {
        let verifier = self.parameters.required("code_verifier")?;
        let redirect_uri = self.parameters.optional("redirect_uri")?;
        if !(43..=128).contains(&verifier.len()) {
            return Err(OAuthError::new("invalid_grant", "`code_verifier` must have 43 to 128 characters"));
        }
        self.exchange("code", TokenKind::Code, |grant| {
            if BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier)) != grant.code_challenge {
                return Err(Error::denied("`code_verifier` does not match its challenge"));
            }
            if redirect_uri.is_some_and(|uri| uri != grant.redirect_uri) {
                return Err(Error::denied("it was sent to another `redirect_uri`"));
            }
            Ok(())
        })
    }

    /// Exchanges the code or token in the parameter `name`.
    fn exchange(
        &self,
        name: &str,
        kind: TokenKind,
        check: impl FnOnce(&OAuthGrant) -> Result<()>,
    ) -> Result<IssuedTokens, OAuthError> {
        let check_all = |grant: &OAuthGrant| self.check_client(grant).and_then(|()| check(grant));
        let result = self.hub.store().exchange_oauth_token(self.parameters.required(name)?, kind, check_all);
        result.map_err(|error| invalid_grant(name, error))
    }

    fn check_client(&self, grant: &OAuthGrant) -> Result<()> {
        if grant.client_id == self.client_id { Ok(()) } else { Err(Error::denied("it was issued to another client")) }
    }
}

fn invalid_grant(name: &str, error: Error) -> OAuthError {
    match error.kind() {
        ErrorKind::Denied => OAuthError::new("invalid_grant", format!("`{name}` is refused: {}", error.message())),
        _ => error.into(),
    }
}

/// Either kind of token ends the whole grant. A token that is unknown is no error.
pub async fn revoke(form: ClientForm) -> Result<Json<Value>, OAuthError> {
    let token = form.parameters.required("token")?;
    let kind = if token.starts_with(TokenKind::Access.prefix()) { TokenKind::Access } else { TokenKind::Refresh };
    let store = form.hub.store();
    if let Some(grant) = store.oauth_grant_of(token, kind)? {
        form.check_client(&grant).map_err(|error| invalid_grant("token", error))?;
        store.revoke_oauth_grant(&grant.caller(), &grant.id, None)?;
    }
    Ok(Json(json!({})))
}
