//! Sends HTTP requests to a remote server: with its headers and access token, and again after a 401 or a 429.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, Response, StatusCode, redirect};
use url::Url;

use crate::backoff::Backoff;
use crate::connector::errors::{RequestError, unauthorized};
use crate::connector::message::{self, MAX_MESSAGE_SIZE};
use crate::connector::oauth;
use crate::connector::server::UpstreamServer;
use crate::domain::RemoteAccess;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::net;
use crate::value::HumanDuration;

/// The most URLs that one request may visit, counting the first.
const MAX_REDIRECT_CHAIN: usize = 5;
const MAX_RATE_LIMIT_RETRIES: usize = 3;
/// The first delay after a 429 that has no `Retry-After`.
const RATE_LIMIT_BACKOFF: Duration = Duration::from_millis(500);
/// The longest delay for a request that has no deadline of its own.
const MAX_RATE_LIMIT_DELAY: Duration = Duration::from_secs(30);

pub(in crate::connector) struct HttpEndpoint {
    pub(super) url: Url,
    server: UpstreamServer,
    access: RemoteAccess,
    client: Client,
    /// An `authorization` header among the connector's headers replaces OAuth.
    uses_oauth: bool,
    access_token: ArcSwapOption<String>,
}

impl HttpEndpoint {
    pub async fn new(
        server: &UpstreamServer,
        url: &Url,
        headers: &BTreeMap<String, String>,
        access: &RemoteAccess,
    ) -> Result<Arc<Self>> {
        let headers = header_map(headers)?;
        let uses_oauth = !headers.contains_key(AUTHORIZATION);
        let mut builder = net::builder_for(url.as_str()).default_headers(headers).redirect(same_origin_redirects(url));
        if access.public_only {
            net::refuse_private(url).await.map_err(|error| error.with_kind(ErrorKind::Failed))?;
            builder = net::public_only(builder);
        }
        let endpoint = Self {
            url: url.clone(),
            server: server.clone(),
            access: access.clone(),
            client: builder.build().context(|| "cannot set up HTTP")?,
            uses_oauth,
            access_token: ArcSwapOption::empty(),
        };
        endpoint.renew_token(None).await?;
        Ok(Arc::new(endpoint))
    }

    /// Sends the request that `build` makes. Returns the response only if its status is a success.
    pub(super) async fn send(
        &self,
        deadline: Option<Instant>,
        build: impl Fn(&Client) -> RequestBuilder,
    ) -> Result<Response, RequestError> {
        let mut backoff = Backoff::new(RATE_LIMIT_BACKOFF, MAX_RATE_LIMIT_DELAY);
        let mut retries_left = MAX_RATE_LIMIT_RETRIES;
        let mut has_renewed_token = false;
        loop {
            let token = self.access_token.load_full();
            let mut request = build(&self.client);
            if let Some(token) = &token {
                request = request.bearer_auth(token);
            }
            let response = request.send().await.map_err(|error| RequestError::from_http(&error.without_url()))?;
            match response.status() {
                status if status.is_success() => return Ok(response),
                StatusCode::UNAUTHORIZED => {
                    let error = self.challenge_error(&response);
                    if !has_renewed_token {
                        has_renewed_token = true;
                        let renewal = Box::pin(self.renew_token(token.as_deref().cloned())).await;
                        renewal.map_err(|error| RequestError::NotDelivered(error.with_kind(ErrorKind::Denied)))?;
                    }
                    if self.access_token.load_full() == token {
                        return Err(RequestError::NotDelivered(error));
                    }
                }
                StatusCode::FORBIDDEN if response.headers().contains_key(WWW_AUTHENTICATE) => {
                    return Err(RequestError::Failed(self.challenge_error(&response)));
                }
                StatusCode::TOO_MANY_REQUESTS => {
                    let delay = net::retry_after(&response).unwrap_or_else(|| backoff.next_delay());
                    let time_left = deadline.map_or(MAX_RATE_LIMIT_DELAY, |deadline| deadline - Instant::now());
                    if retries_left == 0 || delay >= time_left {
                        return Err(RequestError::Failed(rate_limited(delay)));
                    }
                    retries_left -= 1;
                    tokio::time::sleep(delay).await;
                }
                status => {
                    let body = read_body(response).await.ok().and_then(|body| message::parse(&body).ok());
                    let rpc_error = body.map(|body| body["error"].clone()).filter(|error| error["code"].is_i64());
                    return Err(RequestError::Status(status, rpc_error));
                }
            }
        }
    }

    /// Loads the stored access token, and refreshes it if it is `rejected_token` or about to expire.
    async fn renew_token(&self, rejected_token: Option<String>) -> Result<()> {
        if !self.uses_oauth {
            return Ok(());
        }
        // This is a task, so that a cancelled call cannot lose a refresh token that is valid only once.
        let renewal = self.server.connectors.tasks.spawn({
            let server = self.server.clone();
            let url = self.url.clone();
            let access = self.access.clone();
            async move { oauth::access_token(&server, &url, &access, rejected_token).await }
        });
        let token = renewal.await.context(|| "cannot refresh the token")??;
        self.access_token.store(token.map(Arc::new));
        Ok(())
    }

    fn challenge_error(&self, response: &Response) -> Error {
        if let Some(challenge) = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok()) {
            oauth::save_challenge(&self.server, &self.url, &self.access, challenge);
        }
        unauthorized().hint(oauth::sign_in_hint(&self.server, &self.access))
    }
}

pub(super) async fn read_body(mut response: Response) -> Result<Vec<u8>, RequestError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| RequestError::from_http(&error.without_url()))? {
        if body.len() + chunk.len() > MAX_MESSAGE_SIZE.0 {
            return Err(RequestError::Failed(message::too_large()));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn rate_limited(delay: Duration) -> Error {
    Error::failed("the server limits the rate of requests (status 429), and did not run this one")
        .hint(format!("try again in {}", HumanDuration(Duration::from_secs(delay.as_secs().max(1)))))
}

fn header_map(headers: &BTreeMap<String, String>) -> Result<HeaderMap> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let invalid = || format!("the header {name:?} cannot be sent");
        map.insert(HeaderName::try_from(name).context(invalid)?, HeaderValue::try_from(value).context(invalid)?);
    }
    Ok(map)
}

/// The headers are secrets, so a request follows a redirect only within the server's origin.
fn same_origin_redirects(url: &Url) -> redirect::Policy {
    let origin = url.origin();
    redirect::Policy::custom(move |attempt| {
        if attempt.url().origin() == origin && attempt.previous().len() < MAX_REDIRECT_CHAIN {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}
