//! Client ID Metadata Documents: a client whose id is an HTTPS address, at which it describes itself.

use std::time::Duration;

use axum::http::header::{ACCEPT, CACHE_CONTROL};
use axum::http::{HeaderMap, StatusCode};
use url::Url;

use super::client_metadata::{ClientMetadata, MAX_METADATA_BYTES};
use super::errors::OAuthError;
use crate::error::{Context, Error, Result};
use crate::hub::Hub;
use crate::net::{self, Compression};
use crate::store::OAuthClient;
use crate::value::{self, json};

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CACHE_SECONDS: u64 = 3600;
const MAX_ID_BYTES: usize = 1000;
const OFFLINE_HINT: &str = "if the hub cannot reach the internet, serve it with `--no-client-documents`";

/// A registered client's id is only hex digits.
pub fn is_document_id(client_id: &str) -> bool {
    client_id.contains(':')
}

pub async fn find_client(hub: &Hub, client_id: &str) -> Result<OAuthClient> {
    let key = format!("client document {client_id}");
    if let Some(cached) = hub.store().transient(&key)? {
        return value::decode(cached);
    }
    let url = parse_id(client_id)?;
    let timed_out = |_| Error::failed("it did not arrive in time");
    let fetched = tokio::time::timeout(FETCH_TIMEOUT, fetch(hub, url)).await.map_err(timed_out).flatten();
    let about = |error: Error| error.about("the client's metadata document cannot be used");
    let (document, lifetime) = fetched.map_err(|error| about(error).hint(OFFLINE_HINT))?;
    let client = read_client(client_id, &document).map_err(about)?;
    if !lifetime.is_zero() {
        hub.store().set_transient(&key, json!(client), lifetime)?;
    }
    Ok(client)
}

/// An id that parsing would change has dot segments, or some other spelling that hides where it leads.
fn parse_id(client_id: &str) -> Result<Url> {
    let is_acceptable = |url: &Url| {
        url.as_str() == client_id
            && client_id.len() <= MAX_ID_BYTES
            && url.scheme() == "https"
            && url.path() != "/"
            && url.fragment().is_none()
            && !url.authority().contains('@')
    };
    Url::parse(client_id).ok().filter(is_acceptable).ok_or_else(|| {
        Error::invalid(
            "a client id that is an address must use https and have a path, with no dot segment, fragment or user name",
        )
    })
}

/// Returns the document, and how long it may be cached. Redirects are not followed.
async fn fetch(hub: &Hub, url: Url) -> Result<(Vec<u8>, Duration)> {
    let client = if hub.snapshot().catalog().settings.allow_private.allows(&url) {
        net::client_for(url.as_str(), Compression::On)?
    } else {
        net::public_client(&url, Compression::On).await?
    };
    let response =
        client.get(url).header(ACCEPT, "application/json").send().await.context(|| "it cannot be fetched")?;
    if response.status() != StatusCode::OK {
        return Err(Error::failed(format!("its server answered {}", response.status().as_u16())));
    }
    let lifetime = cache_lifetime(response.headers());
    Ok((net::read_body(response, MAX_METADATA_BYTES).await?, lifetime))
}

fn cache_lifetime(headers: &HeaderMap) -> Duration {
    let header = headers.get(CACHE_CONTROL).and_then(|header| header.to_str().ok()).unwrap_or_default().to_lowercase();
    let max_age = header.split(',').find_map(|directive| directive.trim().strip_prefix("max-age=")?.parse().ok());
    let is_forbidden = header.contains("no-store") || header.contains("no-cache");
    Duration::from_secs(max_age.filter(|_| !is_forbidden).unwrap_or(0).min(MAX_CACHE_SECONDS))
}

fn read_client(client_id: &str, document: &[u8]) -> Result<OAuthClient> {
    let invalid = |error: OAuthError| Error::invalid(error.description);
    let metadata = ClientMetadata::parse(document).map_err(invalid)?;
    if metadata.client_id.as_deref() != Some(client_id) {
        return Err(Error::invalid("its `client_id` is not its own address"));
    }
    if metadata.client_name.is_none() {
        return Err(Error::invalid("it has no `client_name`"));
    }
    let method = metadata.token_endpoint_auth_method.as_deref().unwrap_or("none");
    if metadata.client_secret.is_some() || method.starts_with("client_secret") {
        return Err(Error::invalid("it relies on a client secret, which a public document cannot keep"));
    }
    // ChatGPT prefers `private_key_jwt`, and lists `none` as its other choice.
    if method != "none" && !metadata.token_endpoint_auth_methods_supported.iter().flatten().any(|other| other == "none")
    {
        return Err(Error::invalid("it does not support the `token_endpoint_auth_method` \"none\""));
    }
    Ok(OAuthClient::new(client_id.into(), metadata.name(), metadata.redirect_uris().map_err(invalid)?, None))
}
