//! Supplies a connection's access token, and handles a server's rejection of it.

use rmcp::transport::auth::{AuthError, CredentialStore, InMemoryCredentialStore};
use url::Url;

use super::manager::{client_config, manager_for_client};
use super::storage::{self, SignIn};
use crate::connector::server::UpstreamServer;
use crate::domain::{Caller, RemoteAccess, Surface};
use crate::error::{Context, Result};

/// Returns the access token, or `None` if nobody has signed in. The token is refreshed first if it is about to expire,
/// or if it is `rejected_token`. One that cannot be refreshed is used for as long as it is valid.
pub(in crate::connector) async fn access_token(
    server: &UpstreamServer,
    url: &Url,
    access: &RemoteAccess,
    rejected_token: Option<String>,
) -> Result<Option<String>> {
    let store = &server.connectors.store;
    let key = storage::credentials_key(url, access);
    let is_unusable = |sign_in: &SignIn| {
        sign_in.has_expired() || (rejected_token.is_some() && sign_in.access_token() == rejected_token)
    };
    let needs_refresh = |sign_in: &SignIn| is_unusable(sign_in) || sign_in.is_about_to_expire();
    let Some(mut sign_in) = SignIn::load(store, &key)? else { return Ok(None) };
    if needs_refresh(&sign_in) {
        // A refresh token may be valid only once, so one process refreshes and the others read its result.
        let _lock = store.lock_credentials(&key).await?;
        sign_in = SignIn::load(store, &key)?.unwrap_or(sign_in);
        if is_unusable(&sign_in) {
            refresh_or_forget_account(server, url, access, &mut sign_in).await?;
            sign_in.save(store, &key)?;
        } else if needs_refresh(&sign_in) && refresh(server, url, access, &mut sign_in).await.is_ok() {
            sign_in.save(store, &key)?;
        }
    }
    let secrets = [sign_in.access_token(), sign_in.refresh_token(), sign_in.client_secret.clone()];
    for secret in secrets.iter().flatten() {
        server.add_secret(secret);
    }
    Ok(sign_in.access_token())
}

/// If the provider requires a person to sign in again, their account is disconnected.
async fn refresh_or_forget_account(
    server: &UpstreamServer,
    url: &Url,
    access: &RemoteAccess,
    sign_in: &mut SignIn,
) -> Result<()> {
    let result = refresh(server, url, access, sign_in).await;
    let must_sign_in_again =
        matches!(result, Err(AuthError::TokenRefreshRejected(_) | AuthError::AuthorizationRequired));
    if must_sign_in_again && let Some(account) = &access.account {
        server.connectors.store.forget_account(&Caller::new(&account.person, Surface::Workflow), &account.app)?;
    }
    result.context(|| "its sign-in could not be renewed").map_err(|error| error.hint(sign_in_hint(server, access)))
}

async fn refresh(
    server: &UpstreamServer,
    url: &Url,
    access: &RemoteAccess,
    sign_in: &mut SignIn,
) -> Result<(), AuthError> {
    if sign_in.refresh_token().is_none() {
        return Err(AuthError::AuthorizationRequired);
    }
    let credentials = InMemoryCredentialStore::new();
    credentials.save(sign_in.credentials.clone()).await?;
    let client = client_config(&sign_in.credentials.client_id, sign_in.client_secret.as_deref(), &sign_in.redirect_uri);
    let store = &server.connectors.store;
    let manager = manager_for_client(store, url, access, &credentials, sign_in.metadata.clone(), client).await?;
    manager.refresh_token().await?;
    sign_in.credentials = credentials.load().await?.ok_or(AuthError::AuthorizationRequired)?;
    Ok(())
}

/// Stores the `WWW-Authenticate` of a rejected request, so that the next sign-in requests the scopes that it names.
pub(in crate::connector) fn save_challenge(server: &UpstreamServer, url: &Url, access: &RemoteAccess, challenge: &str) {
    storage::save_challenge(&server.connectors.store, &storage::credentials_key(url, access), challenge);
}

pub(in crate::connector) fn sign_in_hint(server: &UpstreamServer, access: &RemoteAccess) -> String {
    match access.account {
        Some(_) => "connect your account in the console, under Connectors".into(),
        None => format!("check its `headers`, or sign in with `hubrun connect {}`", server.name),
    }
}
