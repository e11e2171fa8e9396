//! Signing the hub in to a server with OAuth 2.1, and keeping its token fresh.

use axum::extract::{RawQuery, State};
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;

use super::link::Server;
use crate::error::{Context, Error, Result};
use crate::store::Store;
use crate::value::{self, Value, json};

/// What is stored, encrypted, for each server's URL. rmcp's own record leaves the client's secret out.
#[derive(Serialize, Deserialize)]
struct SignIn {
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
    redirect_uri: String,
    credentials: StoredCredentials,
}

impl SignIn {
    fn field(&self, name: &str) -> Option<String> {
        json!(self.credentials.token_response)[name].as_str().map(String::from)
    }

    fn is_about_to_expire(&self) -> bool {
        let lasts = json!(self.credentials.token_response)["expires_in"].as_u64();
        let nearly = |(received, lasts): (u64, u64)| {
            (crate::clock::now() / 1000).unsigned_abs() >= received.saturating_add(lasts - lasts / 10)
        };
        self.credentials.token_received_at.zip(lasts).is_some_and(nearly)
    }
}

/// A server on the internet must not send the hub to a private address, but a private one may.
async fn manager(url: &Url, credentials: &InMemoryCredentialStore) -> Result<AuthorizationManager, AuthError> {
    let is_private = |address: std::net::SocketAddr| match address.ip() {
        std::net::IpAddr::V4(address) => address.is_loopback() || address.is_private(),
        std::net::IpAddr::V6(address) => address.is_loopback() || address.is_unique_local(),
    };
    let mut manager =
        if crate::process::blocking(|| url.socket_addrs(|| None)).is_ok_and(|all| all.into_iter().all(is_private)) {
            AuthorizationManager::new_allowing_private_addresses(url.clone()).await?
        } else {
            AuthorizationManager::new(url.clone()).await?
        };
    manager.set_credential_store(credentials.clone());
    Ok(manager)
}

/// Discovers the server's provider, registers with it, has `show` send a person to its page, and stores the tokens.
pub async fn sign_in(store: &Store, url: &Url, show: impl FnOnce(&str)) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await.context(|| "cannot listen for the provider's answer")?;
    let redirect_uri =
        format!("http://{}/callback", listener.local_addr().context(|| "cannot listen for the provider's answer")?);
    let credentials = InMemoryCredentialStore::new();
    let mut manager = manager(url, &credentials).await.context(|| "cannot set up OAuth")?;
    let discovered = manager.resolve_metadata().await.context(|| "the server does not say how to sign in")?;
    manager.set_metadata(discovered.metadata.clone());
    let scopes = manager.select_scopes(None, &[]);
    let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
    let client = manager
        .register_client("hubrun", &redirect_uri, &scopes)
        .await
        .context(|| "the provider did not register the hub")?;
    manager.configure_client(client.clone()).context(|| "the provider's settings cannot be used")?;
    let page = manager.get_authorization_url(&scopes).await.context(|| "the provider's settings cannot be used")?;
    show(&page);

    let (sender, mut answers) = mpsc::channel(1);
    let callback = async |State(sender): State<mpsc::Sender<String>>, RawQuery(query): RawQuery| {
        _ = sender.send(query.unwrap_or_default()).await;
        "hubrun has the answer. Go back to the terminal.\n"
    };
    let routes = axum::Router::new().route("/callback", axum::routing::get(callback)).with_state(sender);
    let _serving = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
    let query = answers.recv().await.unwrap_or_default();
    let answer = AuthorizationCallback::from_redirect_url(&format!("{redirect_uri}?{query}"))
        .context(|| "the provider did not sign the hub in")?;
    let exchange =
        manager.exchange_code_for_token_with_issuer(&answer.code, &answer.csrf_token, answer.issuer.as_deref());
    exchange.await.context(|| "the provider gave no token")?;
    let credentials =
        credentials.load().await.ok().flatten().ok_or_else(|| Error::failed("the provider gave no token"))?;
    store.keep_sign_in(
        url.as_str(),
        &json!(SignIn {
            metadata: discovered.metadata,
            client_secret: client.client_secret,
            redirect_uri,
            credentials
        }),
    )
}

/// The token for a server that the hub is signed in to. It is refreshed if it is `refused` or about to expire.
pub(super) async fn token(server: &Server, url: &Url, refused: Option<String>) -> Result<Option<String>> {
    let store = server.all.store.clone();
    let load = || store.sign_in(url.as_str())?.map(|stored: Value| value::decode::<SignIn>(stored)).transpose();
    let is_stale = |sign_in: &SignIn| {
        sign_in.is_about_to_expire() || (refused.is_some() && sign_in.field("access_token") == refused)
    };
    let Some(mut sign_in) = load()? else { return Ok(None) };
    if is_stale(&sign_in) {
        // A refresh token may be good only once, so one process refreshes and the others find its result.
        let locking = store.clone();
        let _turn = tokio::task::spawn_blocking(move || locking.lock_sign_ins())
            .await
            .context(|| "cannot wait for another refresh")??;
        sign_in = load()?.unwrap_or(sign_in);
        if is_stale(&sign_in) {
            let refreshed = refresh(url, &mut sign_in).await.context(|| "its sign-in could not be renewed");
            refreshed.map_err(|error| error.hint(format!("sign in again with `hubrun connect {}`", server.name)))?;
            store.keep_sign_in(url.as_str(), &json!(sign_in))?;
        }
    }
    let secrets = [sign_in.field("access_token"), sign_in.field("refresh_token"), sign_in.client_secret.clone()];
    secrets.iter().flatten().for_each(|secret| server.all.secrets.add(secret));
    Ok(sign_in.field("access_token"))
}

async fn refresh(url: &Url, sign_in: &mut SignIn) -> Result<(), AuthError> {
    let credentials = InMemoryCredentialStore::new();
    credentials.save(sign_in.credentials.clone()).await?;
    let (mut manager, mut client) = (
        manager(url, &credentials).await?,
        OAuthClientConfig::new(&sign_in.credentials.client_id, &sign_in.redirect_uri),
    );
    client.client_secret.clone_from(&sign_in.client_secret);
    manager.set_metadata(sign_in.metadata.clone());
    manager.configure_client(client)?;
    manager.refresh_token().await?;
    sign_in.credentials = credentials.load().await?.ok_or(AuthError::AuthorizationRequired)?;
    Ok(())
}
