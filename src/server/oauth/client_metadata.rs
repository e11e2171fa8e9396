//! What a client says of itself, in a registration or in its metadata document.

use serde::Deserialize;

use super::errors::OAuthError;
use super::redirect_uri;
use crate::value::{self, escape_control_chars};

pub const MAX_METADATA_BYTES: usize = 16 << 10;
const MAX_REDIRECT_URIS: usize = 20;
const MAX_NAME_CHARS: usize = 80;

/// RFC 7591 has a server ignore the fields that it does not use.
#[derive(Deserialize)]
pub struct ClientMetadata {
    pub client_id: Option<String>,
    pub client_name: Option<String>,
    pub client_secret: Option<String>,
    pub token_endpoint_auth_method: Option<String>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    redirect_uris: Option<Vec<String>>,
    grant_types: Option<Vec<String>>,
    response_types: Option<Vec<String>>,
}

pub fn invalid_metadata(description: impl Into<String>) -> OAuthError {
    OAuthError::new("invalid_client_metadata", description)
}

impl ClientMetadata {
    pub fn parse(json: &[u8]) -> Result<Self, OAuthError> {
        let metadata: Self =
            value::parse_object(json).and_then(value::decode).map_err(|error| invalid_metadata(error.message()))?;
        let lacks = |list: &Option<Vec<String>>, needed: &str| {
            list.as_ref().is_some_and(|list| !list.iter().any(|entry| entry == needed))
        };
        if lacks(&metadata.grant_types, "authorization_code") || lacks(&metadata.response_types, "code") {
            return Err(invalid_metadata("the only way to get a token is the authorization code flow"));
        }
        Ok(metadata)
    }

    /// It is one short line, since people see it among the hub's own words.
    pub fn name(&self) -> String {
        let words: Vec<_> = self.client_name.iter().flat_map(|name| name.split_whitespace()).collect();
        if words.is_empty() {
            return "Unnamed client".into();
        }
        escape_control_chars(&words.join(" ")).chars().take(MAX_NAME_CHARS).collect()
    }

    /// Some editors list a scheme of their own beside acceptable URIs. That one is left out.
    pub fn redirect_uris(&self) -> Result<Vec<String>, OAuthError> {
        let is_web = |uri: &&String| uri.starts_with("http:") || uri.starts_with("https:");
        let uris: Vec<_> = self.redirect_uris.iter().flatten().filter(is_web).cloned().collect();
        if (1..=MAX_REDIRECT_URIS).contains(&uris.len()) && uris.iter().all(|uri| redirect_uri::is_acceptable(uri)) {
            return Ok(uris);
        }
        let description = format!(
            "`redirect_uris` takes 1 to {MAX_REDIRECT_URIS} addresses that use https, or http on loopback, \
             with no fragment, wildcard or user name"
        );
        Err(OAuthError::new("invalid_redirect_uri", description))
    }
}
