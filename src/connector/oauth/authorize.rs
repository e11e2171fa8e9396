//! The authorization code flow, by which someone signs in to a server.

use std::time::Duration;

use axum::extract::{RawQuery, State};
use rmcp::transport::auth::{
    AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore,
    InMemoryStateStore, OAuthClientConfig, StateStore, StoredAuthorizationState, WWWAuthenticateParams,
};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::manager::{client_config, manager_for_client, new_manager};
use super::storage::{self, SignIn};
use crate::domain::RemoteAccess;
use crate::error::{Context, Error, Result};
use crate::net;
use crate::store::Store;

const METADATA_TIMEOUT: Duration = Duration::from_secs(30);

/// An authorization that waits for the provider's callback, which may reach another replica.
#[derive(Serialize, Deserialize)]
pub struct PendingAuthorization {
    /// The provider's authorization page, where the person is sent.
    pub authorization_url: String,
    /// The key under which the tokens will be stored.
    pub key: String,
    metadata: AuthorizationMetadata,
    client_id: String,
    client_secret: Option<String>,
    redirect_uri: String,
    state: StoredAuthorizationState,
}

impl PendingAuthorization {
    /// Discovers the server's provider, and registers with it unless the connector names a client.
    pub async fn begin(store: &Store, url: &Url, access: &RemoteAccess, redirect_uri: &str) -> Result<Self> {
        if access.public_only {
            net::refuse_private(url).await?;
        }
        let key = storage::credentials_key(url, access);
        let credentials = InMemoryCredentialStore::new();
        let mut manager = new_manager(url, access, &credentials).await.context(|| "cannot set up OAuth")?;
        let challenge = storage::load_challenge(store, &key);
        let discovered = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
        let metadata = match &access.oauth.metadata_url {
            Some(metadata_url) => fetch_metadata(metadata_url).await?,
            None => discovered.context(|| "the server does not publish its OAuth metadata")?.metadata,
        };
        refuse_downgrade(url, &metadata)?;
        manager.set_metadata(metadata.clone());

        let mut scopes = if access.oauth.scopes.0.is_empty() {
            manager.select_initial_scopes(&[]).await
        } else {
            access.oauth.scopes.0.clone()
        };
        scopes.extend(challenged_scopes(challenge.as_deref(), url));
        scopes.extend(granted_scopes(store, &key));
        scopes.sort();
        scopes.dedup();
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();

        let client = match &access.oauth.client_id {
            Some(client_id) => client_config(client_id, access.oauth.client_secret.as_deref(), redirect_uri),
            None => register_client(&mut manager, redirect_uri, &scopes).await?,
        };
        let (page, state) = authorization_page(&mut manager, client.clone(), &scopes).await?;
        let OAuthClientConfig { client_id, client_secret, redirect_uri, .. } = client;
        Ok(Self { authorization_url: page.into(), key, metadata, client_id, client_secret, redirect_uri, state })
    }

    /// Whether the callback with this `query` belongs to this authorization.
    pub fn matches_callback(&self, query: &str) -> bool {
        state_parameter(query).as_ref() == Some(&self.state.csrf_token)
    }

    /// Exchanges the code in the callback's `query` for tokens, and stores them.
    pub async fn finish(self, store: &Store, url: &Url, access: &RemoteAccess, query: &str) -> Result<()> {
        const NO_TOKEN: &str = "the provider did not issue a token";
        let Self { key, metadata, client_id, client_secret, redirect_uri, state, .. } = self;
        if key != storage::credentials_key(url, access) {
            return Err(Error::failed("the connector's URL has changed since the sign-in began"));
        }
        let callback = AuthorizationCallback::from_redirect_url(&format!("{redirect_uri}?{query}"))
            .context(|| "the provider refused the sign-in")?;
        let credentials = InMemoryCredentialStore::new();
        let exchange = async {
            let client = client_config(&client_id, client_secret.as_deref(), &redirect_uri);
            let mut manager = manager_for_client(store, url, access, &credentials, metadata.clone(), client).await?;
            let states = InMemoryStateStore::new();
            states.save(&state.csrf_token.clone(), state).await?;
            manager.set_state_store(states);
            let issuer = callback.issuer.as_deref();
            manager.exchange_code_for_token_with_issuer(&callback.code, &callback.csrf_token, issuer).await
        };
        exchange.await.context(|| NO_TOKEN)?;
        let Ok(Some(credentials)) = credentials.load().await else { return Err(Error::failed(NO_TOKEN)) };
        SignIn { metadata, client_secret, redirect_uri, credentials }.save(store, &key)
    }
}

/// A server that is reached by HTTPS must not have its sign-in sent in clear.
fn refuse_downgrade(server: &Url, provider: &AuthorizationMetadata) -> Result<()> {
    let mut endpoints =
        [&provider.authorization_endpoint, &provider.token_endpoint].into_iter().chain(&provider.registration_endpoint);
    match endpoints.find(|endpoint| !Url::parse(endpoint).is_ok_and(|endpoint| net::is_secure(&endpoint))) {
        Some(endpoint) if server.scheme() == "https" => {
            Err(Error::denied(format!("its OAuth provider's address {endpoint} does not use HTTPS"))
                .hint("have the provider publish HTTPS addresses, or set `oauth.metadata_url` to metadata that does"))
        }
        _ => Ok(()),
    }
}

/// Returns the scopes that the server's last challenge demanded.
fn challenged_scopes(challenge: Option<&str>, url: &Url) -> Vec<String> {
    let scope = challenge.and_then(|challenge| WWWAuthenticateParams::parse(challenge, url).scope);
    scope.unwrap_or_default().split_whitespace().map(String::from).collect()
}

/// Returns the scopes of the previous sign-in, which a new one must not lose.
fn granted_scopes(store: &Store, key: &str) -> Vec<String> {
    match SignIn::load(store, key) {
        Ok(Some(previous)) => previous.credentials.granted_scopes,
        Ok(None) | Err(_) => Vec::new(),
    }
}

async fn fetch_metadata(url: &str) -> Result<AuthorizationMetadata> {
    let client = net::client_for(url, net::Compression::On)?;
    let fetch = async { client.get(url).timeout(METADATA_TIMEOUT).send().await?.error_for_status()?.json().await };
    fetch.await.context(|| format!("cannot read the OAuth metadata at {url}"))
}

async fn register_client(
    manager: &mut AuthorizationManager,
    redirect_uri: &str,
    scopes: &[&str],
) -> Result<OAuthClientConfig> {
    const HINT: &str =
        "register a client with it, and give the connector `oauth = { client_id = ..., client_secret = ... }`";
    let registered = manager.register_client("hubrun", redirect_uri, scopes).await;
    registered.context(|| "the provider did not register the hub").map_err(|error| error.hint(HINT))
}

async fn authorization_page(
    manager: &mut AuthorizationManager,
    client: OAuthClientConfig,
    scopes: &[&str],
) -> Result<(Url, StoredAuthorizationState)> {
    let unusable = || "the provider's settings cannot be used";
    let states = InMemoryStateStore::new();
    manager.set_state_store(states.clone());
    manager.configure_client(client).context(unusable)?;
    let page = manager.get_authorization_url(scopes).await.context(unusable)?;
    let page = Url::parse(&page).context(unusable)?;
    let csrf_token = state_parameter(page.query().unwrap_or_default()).unwrap_or_default();
    match states.load(&csrf_token).await {
        Ok(Some(state)) if matches!(page.scheme(), "http" | "https") => Ok((page, state)),
        _ => Err(Error::failed(unusable())),
    }
}

fn state_parameter(query: &str) -> Option<String> {
    let (_, state) = url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "state")?;
    Some(state.into_owned())
}

/// Signs in from a terminal. `show_page` sends a person to the provider's page, and the callback arrives on loopback.
pub async fn sign_in(store: &Store, url: &Url, access: &RemoteAccess, show_page: impl FnOnce(&str)) -> Result<()> {
    let cannot_listen = || "cannot listen for the provider's redirect";
    let listener = TcpListener::bind(("127.0.0.1", access.oauth.callback_port)).await.context(cannot_listen)?;
    let redirect_uri = format!("http://{}/callback", listener.local_addr().context(cannot_listen)?);
    let pending = PendingAuthorization::begin(store, url, access, &redirect_uri).await?;
    show_page(pending.authorization_url.as_str());

    let (sender, mut queries) = mpsc::channel(1);
    let routes = axum::Router::new().route("/callback", axum::routing::get(receive_callback)).with_state(sender);
    let _callback_server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
    let query = queries.recv().await.unwrap_or_default();
    pending.finish(store, url, access, &query).await
}

async fn receive_callback(State(sender): State<mpsc::Sender<String>>, RawQuery(query): RawQuery) -> &'static str {
    _ = sender.send(query.unwrap_or_default()).await;
    "hubrun has received the response. Go back to the terminal.\n"
}

#[cfg(test)]
mod tests {
    use crate::value::{decode, json};

    #[test]
    fn an_https_server_cannot_name_a_provider_without_it() {
        let is_refused = |server: &str, field: &str, endpoint: &str| {
            let mut provider =
                json!({ "authorization_endpoint": "https://id.example/a", "token_endpoint": "https://id.example/t" });
            provider[field] = endpoint.into();
            super::refuse_downgrade(&server.parse().unwrap(), &decode(provider).unwrap()).is_err()
        };
        for field in ["authorization_endpoint", "token_endpoint", "registration_endpoint"] {
            assert!(is_refused("https://crm.example", field, "http://id.example/x"), "{field}");
            assert!(is_refused("https://crm.example", field, "javascript:alert(1)"), "{field}");
            assert!(!is_refused("https://crm.example", field, "https://id.example/x"), "{field}");
            assert!(!is_refused("http://crm.internal", field, "http://id.internal/x"), "{field}");
        }
    }
}
