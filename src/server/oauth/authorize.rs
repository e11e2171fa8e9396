//! Checks an authorization request, and builds the address at which the client gets the answer.

use serde::{Deserialize, Serialize};
use url::{Url, form_urlencoded};

use super::client_document::{self, is_document_id};
use super::errors::OAuthError;
use super::issuer::Issuer;
use super::parameters::Parameters;
use super::redirect_uri;
use crate::error::{Error, Result};
use crate::server::ServerState;
use crate::store::{NewOAuthGrant, OAuthClient};

const MAX_QUERY_BYTES: usize = 8 << 10;
/// The length of a SHA-256 in base64.
const CHALLENGE_LENGTH: usize = 43;

#[derive(Serialize, Deserialize)]
pub struct AuthorizationRequest {
    pub grant: NewOAuthGrant,
    state: Option<String>,
    issuer: String,
}

pub struct Rejection {
    pub error: Error,
    /// Where the client can be told. There is none until its redirect URI has been verified.
    pub answer_url: Option<String>,
    /// Anyone can register any site, so only the person's own machine is trusted with a redirect that they did not ask for.
    pub may_redirect: bool,
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self { error, answer_url: None, may_redirect: false }
    }
}

impl From<OAuthError> for Rejection {
    fn from(error: OAuthError) -> Self {
        Error::invalid(error.description).into()
    }
}

impl AuthorizationRequest {
    /// This may fetch the client's metadata, so it is only for a person who is signed in.
    pub(in crate::server) async fn parse(server: &ServerState, origin: &str, query: &str) -> Result<Self, Rejection> {
        let issuer = Issuer::new(origin.to_owned())?;
        if query.len() > MAX_QUERY_BYTES {
            return Err(Error::invalid(format!("the request is over {MAX_QUERY_BYTES} bytes")).into());
        }
        let parameters = Parameters::parse(query.as_bytes());
        let client = find_client(server, parameters.required("client_id")?).await?;
        let redirect_uri = choose_redirect_uri(&client, parameters.optional("redirect_uri")?)?;
        let mut request = Self {
            grant: NewOAuthGrant {
                client_id: client.id,
                client_name: client.name,
                redirect_uri,
                code_challenge: String::new(),
            },
            state: parameters.optional("state")?.map(String::from),
            issuer: issuer.as_str().to_owned(),
        };
        request.grant.code_challenge = check_parameters(&issuer, &parameters).map_err(|error| request.reject(error))?;
        Ok(request)
    }

    fn reject(&self, OAuthError { code, description }: OAuthError) -> Rejection {
        Rejection {
            answer_url: Some(self.answer_url(&[("error", code), ("error_description", &description)])),
            may_redirect: self.is_to_loopback(),
            error: Error::invalid(description).about("the client's request is wrong"),
        }
    }

    pub fn answer_url(&self, answer: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(answer).extend_pairs(self.state.iter().map(|state| ("state", state)));
        query.append_pair("iss", &self.issuer);
        let uri = &self.grant.redirect_uri;
        format!("{uri}{}{}", if uri.contains('?') { '&' } else { '?' }, query.finish())
    }

    pub fn is_to_loopback(&self) -> bool {
        redirect_uri::is_loopback(&self.grant.redirect_uri)
    }

    /// The host to which the person's browser is sent.
    pub fn redirect_host(&self) -> Option<String> {
        host_of(&self.grant.redirect_uri)
    }

    /// The host that vouches for the client's name, if it has a metadata document.
    pub fn publisher(&self) -> Option<String> {
        host_of(&self.grant.client_id)
    }
}

fn host_of(uri: &str) -> Option<String> {
    Url::parse(uri).ok().map(|url| url.authority().to_owned())
}

async fn find_client(server: &ServerState, id: &str) -> Result<OAuthClient> {
    if server.access.client_documents && is_document_id(id) {
        return client_document::find_client(&server.hub, id).await;
    }
    server.hub.store().oauth_client(id)?.ok_or_else(|| {
        Error::invalid("the client is not registered, or its registration has expired")
            .hint("remove this hub from the client, and add it again")
    })
}

fn choose_redirect_uri(client: &OAuthClient, requested: Option<&str>) -> Result<String> {
    match (requested, &client.redirect_uris[..]) {
        (None, [only]) => Ok(only.clone()),
        (Some(uri), registered) if registered.iter().any(|other| redirect_uri::matches(other, uri)) => Ok(uri.into()),
        _ => Err(Error::invalid("`redirect_uri` is not an address that the client has registered")),
    }
}

/// Returns the PKCE challenge.
fn check_parameters(issuer: &Issuer, parameters: &Parameters) -> Result<String, OAuthError> {
    if parameters.required("response_type")? != "code" {
        return Err(OAuthError::new("unsupported_response_type", "`response_type` must be code"));
    }
    let challenge = parameters.required("code_challenge")?;
    if parameters.optional("code_challenge_method")? != Some("S256") {
        return Err(OAuthError::invalid_request("`code_challenge_method` must be S256"));
    }
    let is_base64 = challenge.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));
    if challenge.len() != CHALLENGE_LENGTH || !is_base64 {
        return Err(OAuthError::invalid_request("`code_challenge` is not a SHA-256 in base64url"));
    }
    issuer.check_resource(parameters)?;
    Ok(challenge.to_owned())
}
