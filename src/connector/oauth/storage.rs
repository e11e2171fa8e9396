//! What OAuth stores in the database. The keys and the JSON are stored formats.

use rmcp::transport::auth::{AuthorizationMetadata, StoredCredentials};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::clock;
use crate::domain::RemoteAccess;
use crate::error::Result;
use crate::store::Store;
use crate::value::{self, json};

/// What is stored, encrypted, for each server and person. rmcp's record alone lacks the client secret.
#[derive(Serialize, Deserialize)]
pub struct SignIn {
    pub metadata: AuthorizationMetadata,
    pub client_secret: Option<String>,
    pub redirect_uri: String,
    pub credentials: StoredCredentials,
}

impl SignIn {
    pub fn load(store: &Store, key: &str) -> Result<Option<Self>> {
        store.credentials(key)?.map(value::decode).transpose()
    }

    pub fn save(&self, store: &Store, key: &str) -> Result<()> {
        store.save_credentials(key, &json!(self))
    }

    pub fn access_token(&self) -> Option<String> {
        self.token_field("access_token")
    }

    pub fn refresh_token(&self) -> Option<String> {
        self.token_field("refresh_token")
    }

    fn token_field(&self, name: &str) -> Option<String> {
        json!(self.credentials.token_response)[name].as_str().map(String::from)
    }

    pub fn is_about_to_expire(&self) -> bool {
        self.has_used_lifetime(0.9)
    }

    pub fn has_expired(&self) -> bool {
        self.has_used_lifetime(1.0)
    }

    fn has_used_lifetime(&self, fraction: f64) -> bool {
        let Some(lifetime) = json!(self.credentials.token_response)["expires_in"].as_f64() else { return false };
        let Some(received_at) = self.credentials.token_received_at else { return false };
        clock::now() as f64 / 1000.0 >= received_at as f64 + lifetime * fraction
    }
}

/// The key includes the URL, so that a token never follows a connector's name to another server.
pub fn credentials_key(url: &Url, access: &RemoteAccess) -> String {
    match &access.account {
        Some(account) => json!([account.person, account.app, url.as_str()]).to_string(),
        None => url.to_string(),
    }
}

fn challenge_key(credentials_key: &str) -> String {
    format!("challenge {credentials_key}")
}

/// Stores a server's latest `WWW-Authenticate` header. A failure to store it is ignored.
pub fn save_challenge(store: &Store, credentials_key: &str, challenge: &str) {
    _ = store.save_credentials(&challenge_key(credentials_key), &challenge.into());
}

pub fn load_challenge(store: &Store, credentials_key: &str) -> Option<String> {
    let challenge = store.credentials(&challenge_key(credentials_key)).ok()??;
    challenge.as_str().map(String::from)
}
