//! Sets up rmcp's OAuth client.

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, InMemoryCredentialStore, OAuthClientConfig,
};
use url::Url;

use super::storage;
use crate::domain::RemoteAccess;
use crate::net;
use crate::store::Store;

/// A public server must not be able to send the hub to a private address, but a private server may.
pub async fn new_manager(
    url: &Url,
    access: &RemoteAccess,
    credentials: &InMemoryCredentialStore,
) -> Result<AuthorizationManager, AuthError> {
    let is_public = access.public_only || net::refuse_private(url).await.is_ok();
    let mut manager = if is_public {
        AuthorizationManager::new(url.clone()).await?
    } else {
        AuthorizationManager::new_allowing_private_addresses(url.clone()).await?
    };
    manager.set_credential_store(credentials.clone());
    Ok(manager)
}

/// Returns a manager for a provider and a client that an earlier request settled on.
pub async fn manager_for_client(
    store: &Store,
    url: &Url,
    access: &RemoteAccess,
    credentials: &InMemoryCredentialStore,
    provider: AuthorizationMetadata,
    client: OAuthClientConfig,
) -> Result<AuthorizationManager, AuthError> {
    let mut manager = new_manager(url, access, credentials).await?;
    // Discovery finds the `resource` that the sign-in named, which may differ from the URL. The provider stays the
    // stored one, so that a code or a refresh token goes nowhere else.
    let challenge = storage::load_challenge(store, &storage::credentials_key(url, access));
    _ = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
    manager.set_metadata(provider);
    manager.configure_client(client)?;
    Ok(manager)
}

pub fn client_config(client_id: &str, client_secret: Option<&str>, redirect_uri: &str) -> OAuthClientConfig {
    let config = OAuthClientConfig::new(client_id, redirect_uri);
    match client_secret {
        Some(secret) => config.with_client_secret(secret),
        None => config,
    }
}
