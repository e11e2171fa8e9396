//! The authorization code flow, with PKCE, `state` and `nonce`.

use std::time::Duration;

use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim, CoreIdToken, CoreProviderMetadata,
    CoreTokenResponse,
};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, Scope, SubjectIdentifier, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::claims::Claims;
use crate::clock::{self, Millis};
use crate::domain::{AuthSettings, Identity};
use crate::error::{Context, Error, Result, root_cause};
use crate::net;
use crate::value::{Map, Value, digest, json};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 1 << 20;
/// An ID token is issued when the hub asks for it, so this is only for clocks that differ.
const MAX_ID_TOKEN_AGE: Millis = 600_000;

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

/// The random text from which one sign-in's `state`, `nonce` and PKCE verifier are derived. Only the browser keeps it.
pub struct SignInSecret(pub String);

impl SignInSecret {
    pub fn generate() -> Self {
        Self(clock::random_hex(32))
    }

    pub fn state(&self) -> String {
        digest(["state", &self.0])
    }

    fn nonce(&self) -> Nonce {
        Nonce::new(digest(["nonce", &self.0]))
    }

    fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(digest(["verifier", &self.0]))
    }
}

pub struct Provider<'a> {
    settings: &'a AuthSettings,
    metadata: CoreProviderMetadata,
}

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    claims: Map,
}

impl AdditionalClaims for OtherClaims {}

impl<'a> Provider<'a> {
    /// Fetches the metadata and the keys. They are not cached, so a rotated key counts at once.
    pub async fn discover(settings: &'a AuthSettings) -> Result<Self> {
        let issuer = settings.issuer.clone()?;
        let issuer_url = IssuerUrl::new(issuer.clone()).context(|| "`issuer` is not an address")?;
        let metadata = CoreProviderMetadata::discover_async(issuer_url, &send).await;
        Ok(Self { settings, metadata: metadata.context(|| format!("the provider {issuer} cannot be used"))? })
    }

    fn client(&self, redirect_uri: &str) -> Result<Client> {
        let id = ClientId::new(self.settings.client_id.clone()?);
        let secret = self.settings.client_secret.clone()?.map(ClientSecret::new);
        let redirect_uri = RedirectUrl::new(redirect_uri.into()).context(|| "the hub's address is not valid")?;
        let methods = self.metadata.token_endpoint_auth_methods_supported();
        let takes_basic = methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let auth_type = if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody };
        let client = CoreClient::from_provider_metadata(self.metadata.clone(), id, secret);
        Ok(client.set_redirect_uri(redirect_uri).set_auth_type(auth_type))
    }

    pub fn authorization_url(&self, redirect_uri: &str, secret: &SignInSecret) -> Result<Url> {
        let state = CsrfToken::new(secret.state());
        let nonce = secret.nonce();
        let (url, ..) = self
            .client(redirect_uri)?
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce)
            .add_scopes(self.scopes().into_iter().filter(|scope| scope != "openid").map(Scope::new))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&secret.verifier()))
            .url();
        Ok(url)
    }

    /// Some providers give groups only for a scope of that name, and others refuse a scope that they do not know.
    fn scopes(&self) -> Vec<String> {
        if let Some(scopes) = &self.settings.scopes {
            return scopes.clone();
        }
        let mut scopes = vec!["email".to_owned()];
        let supported = self.metadata.scopes_supported().into_iter().flatten().map(|scope| scope.to_string());
        let gives_groups = |scope: &String| self.settings.uses_groups() && *scope == self.settings.groups_claim;
        scopes.extend(supported.filter(|scope| scope == "profile" || gives_groups(scope)));
        scopes
    }

    /// Exchanges the code. The error is `denied` if the provider answered, but not with a person whom the hub can trust.
    pub async fn identify(&self, redirect_uri: &str, secret: &SignInSecret, code: &str) -> Result<Identity> {
        let client = self.client(redirect_uri)?;
        let request =
            client.exchange_code(AuthorizationCode::new(code.into())).context(|| "the provider is unusable")?;
        let response = request.set_pkce_verifier(secret.verifier()).request_async(&send).await;
        let tokens = response.context(|| "the provider did not accept the code")?;
        let id_token = tokens.id_token().ok_or_else(|| Error::failed("the provider sent no ID token"))?;
        let subject = verify(&client, id_token, secret)?;

        let id_token = jsonwebtoken::dangerous::insecure_decode_claims(id_token.to_string());
        let mut claims =
            Claims { id_token: id_token.context(|| "the ID token is unreadable")?, user_info: Value::Null };
        if !claims.is_complete(self.settings) {
            claims.user_info = user_info(&client, &tokens, &subject).await?;
        }
        Ok(Identity {
            issuer: self.metadata.issuer().to_string(),
            subject: subject.into(),
            email: claims.verified_email()?,
            groups: claims.groups(self.settings)?,
            signed_in: clock::now(),
        })
    }
}

/// Checks the signature, issuer, audience, expiry, age and nonce.
fn verify(client: &Client, id_token: &CoreIdToken, secret: &SignInSecret) -> Result<SubjectIdentifier> {
    let refuse = |reason: &str| Error::denied(format!("the provider's ID token is refused: {reason}"));
    let verifier = client.id_token_verifier();
    let claims = id_token.claims(&verifier, &secret.nonce()).map_err(|error| refuse(&root_cause(&error)))?;
    if (clock::now() - claims.issue_time().timestamp_millis()).abs() > MAX_ID_TOKEN_AGE {
        return Err(refuse("it was not issued just now").hint("check the clock of the hub's machine"));
    }
    if claims.authorized_party().is_some_and(|party| party != client.client_id()) {
        return Err(refuse("it was issued to another client"));
    }
    Ok(claims.subject().clone())
}

/// Returns null if the provider has no such endpoint.
async fn user_info(client: &Client, tokens: &CoreTokenResponse, subject: &SubjectIdentifier) -> Result<Value> {
    let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject.clone())) else {
        return Ok(Value::Null);
    };
    let claims: UserInfoClaims<OtherClaims, CoreGenderClaim> =
        request.request_async(&send).await.context(|| "the provider's user info cannot be used")?;
    Ok(json!(claims))
}

async fn send(request: HttpRequest) -> Result<HttpResponse> {
    let mut request = reqwest::Request::try_from(request).context(|| "its metadata has an invalid address")?;
    if !net::is_secure(request.url()) {
        return Err(Error::failed(format!("{} is not an https address", request.url())));
    }
    *request.timeout_mut() = Some(REQUEST_TIMEOUT);
    let client = net::client_for(request.url().as_str(), net::Compression::On)?;
    let response = client.execute(request).await.context(|| "it cannot be reached")?;
    let mut answer = HttpResponse::default();
    *answer.status_mut() = response.status();
    *answer.headers_mut() = response.headers().clone();
    *answer.body_mut() = net::read_body(response, MAX_RESPONSE_BYTES).await?;
    Ok(answer)
}
