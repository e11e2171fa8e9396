//! What the clients of the services share: their variables, and how a request fails.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use url::Url;

use super::adapter::{Attempt, Failure};
use crate::domain::Environment;
use crate::error::{Error, Result, root_cause};
use crate::net::{self, Compression};
use crate::value::Value;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_JSON_BYTES: usize = 4 << 20;

/// It may also be in `restricted/.env`.
pub fn variable(environment: &Environment, name: &str) -> Result<String> {
    let value = environment.get(name, true).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    value.ok_or_else(|| {
        Error::invalid(format!("{name} is not set")).hint(format!("set {name} in .env or in the environment"))
    })
}

/// Returns an API's address, which ends in a slash.
pub fn api_url(environment: &Environment, name: &str, default: &str) -> Result<Url> {
    let text = variable(environment, name).unwrap_or_else(|_| default.into());
    let url = Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok().filter(net::is_secure);
    url.ok_or_else(|| Error::invalid(format!("{name} must be an https address, or an http one on this machine")))
}

/// Returns a file's address if it is the service's own. A token is sent to no other.
pub fn file_url(text: &str, api: &Url, domains: &[&str]) -> Attempt<Url> {
    let is_own = |url: &Url| {
        let is_in =
            |domain: &&str| url.domain().is_some_and(|host| format!(".{host}").ends_with(&format!(".{domain}")));
        url.origin() == api.origin() || (url.scheme() == "https" && domains.iter().any(is_in))
    };
    Url::parse(text)
        .ok()
        .filter(is_own)
        .ok_or_else(|| Failure::Permanent(Error::invalid("it is stored at another service")))
}

pub fn request(method: Method, url: Url) -> Result<RequestBuilder> {
    Ok(net::client_for(url.as_str(), Compression::Off)?.request(method, url).timeout(TIMEOUT))
}

/// Returns the response, unless it says to try again later.
pub async fn send(request: RequestBuilder) -> Attempt<Response> {
    let response = request.send().await.map_err(|error| {
        let is_unsent = error.is_connect() || error.is_builder();
        let error = Error::failed(format!("the service does not answer: {}", root_cause(&error.without_url())));
        if is_unsent { Failure::Temporary(error, None) } else { Failure::Uncertain(error) }
    })?;
    let error = Error::failed(format!("the service answers {}", response.status()));
    // The service's own error says more than its status.
    let is_json =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    match response.status() {
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            Err(Failure::Temporary(error, net::retry_after(&response)))
        }
        status if status.is_server_error() && !is_json => Err(Failure::Uncertain(error)),
        _ => Ok(response),
    }
}

pub async fn json(response: Response) -> Attempt<Value> {
    let status = response.status();
    let body = net::read_body(response, MAX_JSON_BYTES).await.map_err(Failure::Uncertain)?;
    serde_json::from_slice(&body)
        .map_err(|_| Failure::Permanent(Error::failed(format!("the service answers {status}, without JSON"))))
}

pub async fn download(url: Url, token: &str, max_bytes: usize) -> Attempt<Vec<u8>> {
    let response = send(request(Method::GET, url)?.bearer_auth(token)).await?;
    if !response.status().is_success() {
        return Err(Failure::Permanent(Error::failed(format!("the service answers {} for it", response.status()))));
    }
    let too_large = |error: Error| Failure::Permanent(Error::failed(error.message().replace("the response", "it")));
    net::read_body(response, max_bytes).await.map_err(too_large)
}
