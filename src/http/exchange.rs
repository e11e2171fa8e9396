//! Sends a request, follows its redirects, retries it, and reads the response.

use std::time::Duration;

use reqwest::header::{ACCEPT_ENCODING, LOCATION, RANGE};
use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::client_credentials::access_token;
use super::fakes;
use super::reply::HttpReply;
use super::request::HttpRequest;
use crate::backoff::Backoff;
use crate::clock;
use crate::domain::{Call, ClientCredentials, Fakes, Uses};
use crate::error::{Error, ErrorKind, Result, root_cause};
use crate::net::{self, Compression};
use crate::telemetry::{Span, SpanKind, TRACEPARENT};

const MAX_REDIRECTS: usize = 10;
const INITIAL_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Under `hubrun test`, no token is fetched.
const TEST_TOKEN: &str = "test-token";

/// Where a request and its redirects may go.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Wherever the call's `uses` allows. A redirect elsewhere is an error.
    Uses,
    /// The origin of the first URL, which the hub's author chose. A redirect elsewhere is the reply.
    SameOrigin,
}

pub struct Exchange {
    pub request: HttpRequest,
    pub reach: Reach,
    pub auth: Option<ClientCredentials>,
    /// For each attempt.
    pub timeout: Option<Duration>,
    pub retries: u32,
    pub is_read_only: bool,
}

impl Exchange {
    /// Fails unless the call's `uses` allows the URL.
    pub fn authorize_url(call: &Call, url: &Url) -> Result<()> {
        if call.uses.allows_url(url) || (call.uses.web && matches!(url.scheme(), "http" | "https")) {
            return Ok(());
        }
        let origin = url.origin().ascii_serialization();
        Err(Uses::refusal(&call.file, "http", &origin, format_args!("{origin}{}", url.path())))
    }

    /// If there are `fakes`, they answer each attempt and each redirect.
    pub async fn send(mut self, call: &Call, fakes: Option<&Fakes>) -> Result<HttpReply> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_with_token(call, fakes).await?;
            let target = redirect_target(&self.request.url, &response)
                .filter(|target| self.may_follow(response.status(), target));
            let Some(target) = target else {
                let reply = HttpReply::read(response, call.context.hub.limits()).await;
                return reply
                    .map_err(|error| if self.is_read_only { error } else { error.with_kind(ErrorKind::Unknown) });
            };
            self.redirect(call, response.status(), target)
                .map_err(|error| error.about("a redirect was not followed"))?;
        }
        Err(Error::failed(format!("the request was redirected over {MAX_REDIRECTS} times")))
    }

    fn may_follow(&self, status: StatusCode, target: &Url) -> bool {
        // These turn a POST into a GET, whose success would pass for that of the change.
        let drops_change = !self.is_read_only && matches!(status, StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND);
        self.reach == Reach::Uses || (target.origin() == self.request.url.origin() && !drops_change)
    }

    fn redirect(&mut self, call: &Call, status: StatusCode, target: Url) -> Result<()> {
        if self.reach == Reach::Uses {
            Self::authorize_url(call, &target)?;
        }
        let origin = target.origin();
        let is_cross_origin = origin != self.request.url.origin();
        self.request.redirect(status, target);
        if is_cross_origin {
            self.auth = None;
            let body = String::from_utf8_lossy(self.request.body.as_deref().unwrap_or_default());
            if call.context.mask.text(&body) != body {
                let origin = origin.ascii_serialization();
                return Err(Error::denied(format!("it would send a secret in the request's body to {origin}")));
            }
        }
        Ok(())
    }

    /// A server that refuses a token has not acted, so the request is sent once more with a new one.
    async fn send_with_token(&mut self, call: &Call, fakes: Option<&Fakes>) -> Result<Response> {
        let Some(client) = self.auth.clone() else { return self.send_with_retries(call, fakes).await };
        let token = if fakes.is_some() { TEST_TOKEN.to_owned() } else { access_token(call, &client, None).await? };
        self.request.set_header("authorization", [format!("Bearer {token}")])?;
        let response = self.send_with_retries(call, fakes).await?;
        if response.status() != StatusCode::UNAUTHORIZED || fakes.is_some() {
            return Ok(response);
        }
        let token = access_token(call, &client, Some(&token)).await?;
        self.request.set_header("authorization", [format!("Bearer {token}")])?;
        self.send_with_retries(call, fakes).await
    }

    /// Only the last request of a chain of redirects is retried, since the ones before it have been answered.
    async fn send_with_retries(&mut self, call: &Call, fakes: Option<&Fakes>) -> Result<Response> {
        let mut backoff = Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF);
        loop {
            let result = match fakes {
                Some(fakes) => Ok(fakes::respond(fakes, &call.context.mask, &self.request).await?),
                None => self.send_once(call).await?,
            };
            let retry_after = match result {
                Ok(response) if self.retries > 0 && is_retryable(response.status()) => net::retry_after(&response),
                Ok(response) => return Ok(response),
                // A change is only retried if it cannot have reached the server.
                Err(error) if self.retries > 0 && (self.is_read_only || error.is_connect()) => None,
                Err(error) => return Err(self.network_error(error)),
            };
            self.retries -= 1;
            clock::sleep(backoff.next_delay_or(retry_after)).await;
        }
    }

    /// The outer error is final. The inner one is a network error, which may be worth a retry.
    async fn send_once(&self, call: &Call) -> Result<reqwest::Result<Response>> {
        let HttpRequest { method, url, headers, body } = self.request.clone();
        // A length or a range is meant for the bytes as they are stored.
        let wants_stored_bytes = method == Method::HEAD
            || headers.contains_key(RANGE)
            || headers.get(ACCEPT_ENCODING).is_some_and(|it| it == "identity");
        let compression = if wants_stored_bytes { Compression::Off } else { Compression::On };
        // The hub's author chose the URLs in `uses.http`. A model may have chosen any other, so it must be a public
        // address unless `allow_private` covers it.
        let is_trusted = self.reach == Reach::SameOrigin
            || call.uses.allows_url(&url)
            || call.context.hub.settings().allow_private.allows(&url);
        let client = if is_trusted {
            net::client_for(url.as_str(), compression)?
        } else {
            net::public_client(&url, compression).await?
        };
        let span = start_span(call, &method, &url);
        let mut builder = client.request(method, url);
        if is_trusted && !headers.contains_key(TRACEPARENT) {
            builder = span.fields().into_iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        }
        builder = builder.headers(headers);
        if let Some(body) = body {
            builder = builder.body(body);
        }
        let result = builder.timeout(self.timeout.unwrap_or(call.timeout * 2)).send().await;
        end_span(&span, &result);
        Ok(result)
    }

    fn network_error(&self, error: reqwest::Error) -> Error {
        let HttpRequest { method, url, .. } = &self.request;
        let kind = if error.is_timeout() {
            ErrorKind::Timeout
        } else if error.is_connect() || self.is_read_only {
            ErrorKind::Failed
        } else {
            // The server may have acted on the request.
            ErrorKind::Unknown
        };
        let origin = url.origin().ascii_serialization();
        let cause = root_cause(&error.without_url());
        Error::new(kind, format!("{method} {origin}{} failed: {cause}", url.path()))
    }
}

/// The URL's path and query are left out, since they may contain arguments or a secret.
fn start_span(call: &Call, method: &Method, url: &Url) -> Span {
    let span = call.span.child(SpanKind::Client, method);
    span.set("http.request.method", method);
    if call.uses.allows_url(url) {
        span.set("server.address", call.context.mask.text(url.host_str().unwrap_or_default()));
        span.set_number("server.port", url.port_or_known_default().unwrap_or_default().into());
    }
    span
}

fn end_span(span: &Span, result: &reqwest::Result<Response>) {
    match result.as_ref().map(Response::status) {
        Ok(status) => {
            span.set_number("http.response.status_code", status.as_u16().into());
            span.end((status.as_u16() >= 400).then_some(status.as_str()));
        }
        Err(error) => span.end(Some(if error.is_timeout() { "timeout" } else { "network" })),
    }
}

fn is_retryable(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502..=504)
}

/// Returns `None` unless the response is a redirect with a valid `Location`.
fn redirect_target(request_url: &Url, response: &Response) -> Option<Url> {
    if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
        return None;
    }
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    request_url.join(location).ok()
}
