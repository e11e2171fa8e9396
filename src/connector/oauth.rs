//! Signing the hub or a person in to a server with OAuth 2.1, and keeping the token fresh.

use axum::extract::{RawQuery, State};
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig, StoredCredentials, WWWAuthenticateParams,
};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;

use super::link::Server;
use crate::domain::{Caller, RemoteAccess, Surface};
use crate::error::{Context, Error, Result};
use crate::net;
use crate::store::Store;
use crate::value::{self, Value, json};

/// What is stored, encrypted, for each server and person. rmcp's own record leaves the client's secret out.
#[derive(Serialize, Deserialize)]
struct SignIn {
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
    redirect_uri: String,
    credentials: StoredCredentials,
}

impl SignIn {
    fn load(store: &Store, key: &str) -> Result<Option<Self>> {
        store.credentials(key)?.map(value::decode).transpose()
    }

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

/// The URL is part of it, so that no token follows a connector's name to another server.
fn key(url: &Url, access: &RemoteAccess) -> String {
    access
        .account
        .as_ref()
        .map_or_else(|| url.to_string(), |account| json!([account.person, account.app, url.as_str()]).to_string())
}

/// A server on the internet must not send the hub to a private address, but a private one may.
async fn manager(
    url: &Url,
    access: &RemoteAccess,
    credentials: &InMemoryCredentialStore,
) -> Result<AuthorizationManager, AuthError> {
    let mut manager = match access.public_only || net::refuse_private(url).await.is_ok() {
        true => AuthorizationManager::new(url.clone()).await?,
        false => AuthorizationManager::new_allowing_private_addresses(url.clone()).await?,
    };
    manager.set_credential_store(credentials.clone());
    Ok(manager)
}

pub(super) fn note_challenge(store: &Store, url: &Url, access: &RemoteAccess, challenge: &str) {
    _ = store.save_credentials(&format!("challenge {}", key(url, access)), &challenge.into());
}

/// A sign-in that waits for the provider's answer.
pub struct Pending {
    /// Where to send the person.
    pub page: Url,
    pub key: String,
    manager: AuthorizationManager,
    credentials: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    client: OAuthClientConfig,
}

impl Pending {
    /// Discovers the server's provider, and registers with it unless the connector names a client.
    pub async fn begin(store: &Store, url: &Url, access: &RemoteAccess, redirect_uri: &str) -> Result<Self> {
        if access.public_only {
            net::refuse_private(url).await?;
        }
        let (key, credentials, unusable) =
            (key(url, access), InMemoryCredentialStore::new(), || "the provider's settings cannot be used");
        let mut manager = manager(url, access, &credentials).await.context(|| "cannot set up OAuth")?;
        let challenge = store.credentials(&format!("challenge {key}")).ok().flatten();
        let challenge = challenge.as_ref().and_then(Value::as_str);
        let metadata = manager
            .resolve_metadata_from_challenge(challenge)
            .await
            .context(|| "the server does not say how to sign in")?
            .metadata;
        manager.set_metadata(metadata.clone());

        let mut scopes = if access.oauth.scopes.0.is_empty() {
            manager.select_initial_scopes(&[]).await
        } else {
            access.oauth.scopes.0.clone()
        };
        let asked =
            challenge.and_then(|challenge| WWWAuthenticateParams::parse(challenge, url).scope).unwrap_or_default();
        let had =
            SignIn::load(store, &key).ok().flatten().map(|old| old.credentials.granted_scopes).unwrap_or_default();
        scopes.extend(asked.split_whitespace().map(String::from).chain(had));
        scopes.sort();
        scopes.dedup();
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let client = match &access.oauth.client_id {
            Some(id) => client(id, &access.oauth.client_secret, redirect_uri),
            None => manager.register_client("hubrun", redirect_uri, &scopes).await.context(|| "the provider did not register the hub").map_err(|error| {
                error.hint("register a client with it, and give the connector `oauth = { client_id = ..., client_secret = ... }`")
            })?,
        };
        manager.configure_client(client.clone()).context(unusable)?;
        let page: Url = manager.get_authorization_url(&scopes).await.context(unusable)?.parse().context(unusable)?;
        if !matches!(page.scheme(), "http" | "https") {
            return Err(Error::failed(unusable()));
        }
        Ok(Self { page, key, manager, credentials, metadata, client })
    }

    /// Whether the provider's answer, which is `query`, is to this sign-in.
    pub fn is_answered_by(&self, query: &str) -> bool {
        let state = |query: &str| {
            url::form_urlencoded::parse(query.as_bytes())
                .find(|(name, _)| name == "state")
                .map(|(_, state)| state.into_owned())
        };
        state(query) == state(self.page.query().unwrap_or_default())
    }

    /// Gets the tokens, and stores them.
    pub async fn finish(self, store: &Store, query: &str) -> Result<()> {
        let OAuthClientConfig { client_secret, redirect_uri, .. } = self.client;
        let answer = AuthorizationCallback::from_redirect_url(&format!("{redirect_uri}?{query}"))
            .context(|| "the provider did not allow it")?;
        let exchange = self.manager.exchange_code_for_token_with_issuer(
            &answer.code,
            &answer.csrf_token,
            answer.issuer.as_deref(),
        );
        exchange.await.context(|| "the provider gave no token")?;
        let credentials =
            self.credentials.load().await.ok().flatten().ok_or_else(|| Error::failed("the provider gave no token"))?;
        store.save_credentials(
            &self.key,
            &json!(SignIn { metadata: self.metadata, client_secret, redirect_uri, credentials }),
        )
    }
}

fn client(id: &str, secret: &Option<String>, redirect_uri: &str) -> OAuthClientConfig {
    secret.iter().fold(OAuthClientConfig::new(id, redirect_uri), OAuthClientConfig::with_client_secret)
}

/// Signs in from a terminal: `show` sends a person to the provider's page, and the answer comes back on loopback.
pub async fn sign_in(store: &Store, url: &Url, access: &RemoteAccess, show: impl FnOnce(&str)) -> Result<()> {
    let listening = || "cannot listen for the provider's answer";
    let listener = TcpListener::bind(("127.0.0.1", access.oauth.callback_port)).await.context(listening)?;
    let pending =
        Pending::begin(store, url, access, &format!("http://{}/callback", listener.local_addr().context(listening)?))
            .await?;
    show(pending.page.as_str());
    let (sender, mut answers) = mpsc::channel(1);
    let callback = async |State(sender): State<mpsc::Sender<String>>, RawQuery(query): RawQuery| {
        _ = sender.send(query.unwrap_or_default()).await;
        "hubrun has the answer. Go back to the terminal.\n"
    };
    let routes = axum::Router::new().route("/callback", axum::routing::get(callback)).with_state(sender);
    let _serving = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
    pending.finish(store, &answers.recv().await.unwrap_or_default()).await
}

pub(super) fn how_to_sign_in(server: &Server, access: &RemoteAccess) -> String {
    match access.account {
        Some(_) => "connect your account in the console, under Connectors".into(),
        None => format!("check its `headers`, or sign in with `hubrun connect {}`", server.name),
    }
}

/// The token for a server that is signed in to. It is refreshed if it is `refused` or about to expire.
pub(super) async fn token(
    server: &Server,
    url: &Url,
    access: &RemoteAccess,
    refused: Option<String>,
) -> Result<Option<String>> {
    let (store, key) = (server.all.store.clone(), key(url, access));
    let is_stale = |sign_in: &SignIn| {
        sign_in.is_about_to_expire() || (refused.is_some() && sign_in.field("access_token") == refused)
    };
    let Some(mut sign_in) = SignIn::load(&store, &key)? else { return Ok(None) };
    if is_stale(&sign_in) {
        // A refresh token may be good only once, so one process refreshes and the others find its result.
        let (locking, name) = (store.clone(), key.clone());
        let _turn = tokio::task::spawn_blocking(move || locking.lock_credentials(&name))
            .await
            .context(|| "cannot wait for another refresh")??;
        sign_in = SignIn::load(&store, &key)?.unwrap_or(sign_in);
        if is_stale(&sign_in) {
            let refreshed = refresh(url, access, &mut sign_in).await;
            if let (Err(AuthError::TokenRefreshRejected(_) | AuthError::AuthorizationRequired), Some(account)) =
                (&refreshed, &access.account)
            {
                store.forget_account(&Caller::new(&account.person, Surface::Workflow), &account.app)?;
            }
            refreshed
                .context(|| "its sign-in could not be renewed")
                .map_err(|error| error.hint(how_to_sign_in(server, access)))?;
            store.save_credentials(&key, &json!(sign_in))?;
        }
    }
    let secrets = [sign_in.field("access_token"), sign_in.field("refresh_token"), sign_in.client_secret.clone()];
    secrets.iter().flatten().for_each(|secret| server.all.secrets_of(Some(&server.transport)).add(secret));
    Ok(sign_in.field("access_token"))
}

async fn refresh(url: &Url, access: &RemoteAccess, sign_in: &mut SignIn) -> Result<(), AuthError> {
    let credentials = InMemoryCredentialStore::new();
    credentials.save(sign_in.credentials.clone()).await?;
    let mut manager = manager(url, access, &credentials).await?;
    manager.set_metadata(sign_in.metadata.clone());
    manager.configure_client(client(&sign_in.credentials.client_id, &sign_in.client_secret, &sign_in.redirect_uri))?;
    manager.refresh_token().await?;
    sign_in.credentials = credentials.load().await?.ok_or(AuthError::AuthorizationRequired)?;
    Ok(())
}
