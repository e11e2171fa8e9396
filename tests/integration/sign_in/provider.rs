//! An OpenID Connect provider that says whatever a test wants. It refuses a wrong secret, verifier or code.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use openidconnect::core::CoreEdDsaPrivateSigningKey;
use openidconnect::{JsonWebKeyId, PrivateSigningKey};
use sha2::{Digest, Sha256};

use super::{cookies, form, redirect_query};
use crate::support::*;

pub const CLIENT_SECRET: &str = "the-client-secret";

pub struct MockProvider {
    pub url: String,
    pub state: Arc<Mutex<ProviderState>>,
}

#[derive(Default)]
pub struct ProviderState {
    /// The seed of the key that it publishes.
    pub key: u8,
    pub is_down: bool,
    pub user_info: Value,
    /// Each code's PKCE challenge and ID token.
    codes: HashMap<String, (String, String)>,
}

/// An Ed25519 key in PKCS #8.
fn private_key(seed: u8) -> Vec<u8> {
    [hex::decode("302e020100300506032b657004220420").unwrap(), vec![seed; 32]].concat()
}

pub fn sign(claims: &Value, seed: u8) -> String {
    let header = Header { kid: Some("key".into()), ..Header::new(Algorithm::EdDSA) };
    jsonwebtoken::encode(&header, claims, &EncodingKey::from_ed_der(&private_key(seed))).unwrap()
}

fn public_key(seed: u8) -> Value {
    let label = "PRIVATE KEY";
    let pem = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----", BASE64_STANDARD.encode(private_key(seed)));
    let key = CoreEdDsaPrivateSigningKey::from_ed25519_pem(&pem, Some(JsonWebKeyId::new("key".into())));
    json!(key.unwrap().as_verification_key())
}

impl ProviderState {
    fn answer(&mut self, request: &Parts, body: &str) -> Response {
        let url = format!("http://{}", request.headers["host"].to_str().unwrap());
        let answer = match request.uri.path() {
            _ if self.is_down => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
            "/.well-known/openid-configuration" => json!({
                "issuer": url,
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "userinfo_endpoint": format!("{url}/userinfo"),
                "jwks_uri": format!("{url}/keys"),
                "scopes_supported": ["openid", "email", "groups", "phone"],
                "response_types_supported": ["code"],
                "subject_types_supported": ["public"],
                "id_token_signing_alg_values_supported": ["EdDSA", "HS256", "none"],
            }),
            "/keys" => json!({ "keys": [public_key(self.key)] }),
            "/userinfo" => self.user_info.clone(),
            _ => match self.exchange(request, body) {
                Some(id_token) => json!({ "access_token": "upstream", "token_type": "Bearer", "id_token": id_token }),
                None => return (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))).into_response(),
            },
        };
        Json(answer).into_response()
    }

    fn exchange(&mut self, request: &Parts, body: &str) -> Option<String> {
        let fields: BTreeMap<_, _> = url::form_urlencoded::parse(body.as_bytes()).into_owned().collect();
        let (challenge, id_token) = self.codes.remove(fields.get("code")?)?;
        let credentials = format!("Basic {}", BASE64_STANDARD.encode(format!("hub:{CLIENT_SECRET}")));
        let is_right = *request.headers.get("authorization")? == credentials
            && BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(fields.get("code_verifier")?)) == challenge
            && fields.get("redirect_uri")?.ends_with("/auth/callback");
        is_right.then_some(id_token)
    }
}

/// A hub that is served with `auth`.
pub struct Desk {
    pub hub: TestHub,
    pub server: Server,
    pub provider: MockProvider,
}

pub fn settings(fields: &str) -> String {
    format!(
        r#"hub "desk" {{ auth = {{ issuer = "${{ISSUER}}", client_id = "hub", client_secret = "${{SECRET}}", {fields} }} }}"#
    )
}

impl Desk {
    pub fn new() -> Self {
        Self::with(r#"allow = { "*@shop.example", "group:partners" }, groups = { accounts = { "finance" } }"#)
    }

    pub fn with(fields: &str) -> Self {
        let state = Arc::<Mutex<ProviderState>>::default();
        let shared = state.clone();
        let url = MockServer::start(move |request, body| shared.lock().unwrap().answer(request, &body)).url;
        let hub = super::hub().with_env("ISSUER", &url).with_env("SECRET", CLIENT_SECRET);
        hub.write("hub.lua", &settings(fields));
        Self { server: Server::start(&hub, ""), hub, provider: MockProvider { url, state } }
    }

    /// Goes to the provider, which signs in Ana, with `changes` to her claims. Returns the callback's path, and the
    /// browser's cookies.
    pub fn visit_provider(
        &self,
        begun: &HttpResponse,
        changes: Value,
        sign: impl Fn(&Value) -> String,
    ) -> (String, String) {
        let query = redirect_query(begun);
        assert_eq!(query["code_challenge_method"], "S256");
        let now = jiff::Timestamp::now().as_second();
        let mut claims = json!({
            "iss": self.provider.url, "aud": "hub", "sub": "subject-1", "iat": now, "exp": now + 300, "nonce": query["nonce"],
            "email": "Ana@Shop.example", "email_verified": true, "groups": ["accounts"],
        });
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        let mut state = self.provider.state.lock().unwrap();
        if state.user_info.is_null() {
            state.user_info = json!({ "sub": claims["sub"] });
        }
        let code = format!("code-{}", query["nonce"]);
        state.codes.insert(code.clone(), (query["code_challenge"].clone(), sign(&claims)));
        (format!("/auth/callback?{}", form(&[("code", &code), ("state", &query["state"])])), cookies(begun))
    }

    pub fn get(&self, path: &str, cookies: &str) -> HttpResponse {
        self.server.send(&format!("GET {path}"), "", &[("cookie", cookies)], "")
    }

    /// Returns the callback's response.
    pub fn attempt_with(&self, changes: Value, sign: impl Fn(&Value) -> String) -> HttpResponse {
        let (callback, cookies) = self.visit_provider(&self.get("/auth/login", ""), changes, sign);
        self.get(&callback, &cookies)
    }

    pub fn attempt(&self, changes: Value) -> HttpResponse {
        let key = self.provider.state.lock().unwrap().key;
        self.attempt_with(changes, |claims| sign(claims, key))
    }

    #[track_caller]
    pub fn sign_in(&self, changes: Value) -> ConsoleSession<'_> {
        let response = self.attempt(changes);
        assert_eq!(response.status, 303, "{}", response.body);
        ConsoleSession { server: &self.server, cookie: cookies(&response) }
    }
}
