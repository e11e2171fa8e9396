//! Sets up rmcp's OAuth client.

use rmcp::transport::auth::{AuthError, AuthorizationManager, InMemoryCredentialStore, OAuthClientConfig};
use url::Url;

use crate::domain::RemoteAccess;
use crate::net;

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

pub fn client_config(client_id: &str, client_secret: Option<&str>, redirect_uri: &str) -> OAuthClientConfig {
    let config = OAuthClientConfig::new(client_id, redirect_uri);
    match client_secret {
        Some(secret) => config.with_client_secret(secret),
        None => config,
    }
}
