//! Sends a request to a model provider, and decides whether to retry it as OpenAI's and Anthropic's SDKs do.

use std::time::Duration;

use reqwest::{RequestBuilder, Response, StatusCode};

use crate::agent::failure::{Cause, Failure};
use crate::backoff::Backoff;
use crate::error::{Error, Result, root_cause};
use crate::net;
use crate::value::{self, Value};

const MAX_RETRIES: u32 = 4;
/// The most retries if the server does not answer at all, or if another model could take over.
const MAX_QUICK_RETRIES: u32 = 2;
const INITIAL_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A provider that asks for a longer wait is unavailable.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);
const MAX_MESSAGE_BYTES: usize = 2000;
/// The types and codes with which an error in a stream stands for a 429 or a 5xx.
const TRANSIENT_CODES: [&str; 6] = [
    "overloaded_error",
    "api_error",
    "rate_limit_error",
    "server_error",
    "rate_limit_exceeded",
    "server_is_overloaded",
];

/// The retries of one request.
pub struct Retries {
    backoff: Backoff,
    count: u32,
    has_fallback: bool,
}

impl Retries {
    pub fn new(has_fallback: bool) -> Self {
        Self { backoff: Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF), count: 0, has_fallback }
    }

    /// Waits until the request may be sent again, or returns the failure if it may not.
    pub async fn wait_after(&mut self, failure: Failure) -> Result<(), Failure> {
        let (max_retries, retry_after) = match failure.cause {
            Cause::Connection => (MAX_QUICK_RETRIES, None),
            Cause::Transient(retry_after) if self.has_fallback => (MAX_QUICK_RETRIES, retry_after),
            Cause::Transient(retry_after) => (MAX_RETRIES, retry_after),
            _ => return Err(failure),
        };
        if self.count >= max_retries || retry_after > Some(MAX_RETRY_AFTER) {
            return Err(Failure::new(Cause::Unavailable, failure.error));
        }
        self.count += 1;
        let delay = self.backoff.next_delay();
        tokio::time::sleep(retry_after.unwrap_or(delay)).await;
        Ok(())
    }
}

pub async fn send_with_retries(build_request: impl Fn() -> Result<RequestBuilder>) -> Result<Response> {
    let mut retries = Retries::new(false);
    loop {
        match send(build_request()?).await {
            Ok(response) => return Ok(response),
            Err(failure) => retries.wait_after(failure).await.map_err(|failure| failure.error)?,
        }
    }
}

/// Returns a successful response.
pub async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    let response = request.send().await.map_err(unreachable_failure)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let retry_after = net::retry_after(&response);
    let header = response.headers().get("x-should-retry");
    let should_retry = header.and_then(|header| header.to_str().ok()?.parse().ok());
    let body = response.text().await.unwrap_or_default();

    let error = status_error(status, &body);
    let failure = match status {
        StatusCode::PAYLOAD_TOO_LARGE => Failure::context_full(error),
        StatusCode::TOO_MANY_REQUESTS => error.into(),
        _ if status.is_server_error() && !body.contains("context") => error.into(),
        _ => Failure::recognize(&body, error),
    };
    let cause = match failure.cause {
        Cause::Other => status_cause(status, body, should_retry, retry_after),
        recognized => recognized,
    };
    Err(Failure::new(cause, failure.error))
}

fn status_cause(status: StatusCode, body: String, should_retry: Option<bool>, retry_after: Option<Duration>) -> Cause {
    match (status.as_u16(), should_retry) {
        // An exhausted quota looks like a rate limit, but waiting does not fix it.
        _ if body.contains("insufficient_quota") => Cause::Unavailable,
        // llama.cpp and OpenRouter use these statuses for input that the model does not support.
        (404 | 500, _) if body.contains("support") && body.contains("input") => Cause::Rejected(body),
        (_, Some(true)) | (408 | 409 | 429 | 500.., None) => Cause::Transient(retry_after),
        (402 | 404 | 408 | 429 | 500.., _) => Cause::Unavailable,
        (400 | 422, _) => Cause::Rejected(body),
        _ => Cause::Other,
    }
}

/// Returns the failure that a streamed event, or the body of a successful response, reports.
pub fn failure_in_event(event: &Value) -> Option<Failure> {
    let whole_event = Some(event).filter(|event| event["type"] == "error");
    let places = [&event["error"], &event[0]["error"], &event["response"]["error"], &event["choices"][0]["error"]];
    let reported = places.into_iter().find(|error| !error.is_null()).or(whole_event)?;
    let error = Error::failed(format!("the model's provider failed: {}", describe(reported)));
    let mut failure = Failure::recognize(&reported.to_string(), error);
    let is_transient = |code: &Value| {
        matches!(code.as_u64(), Some(408 | 429 | 500..600)) || TRANSIENT_CODES.iter().any(|known| code == known)
    };
    if failure.cause == Cause::Other {
        let is_transient = is_transient(&reported["type"]) || is_transient(&reported["code"]);
        failure.cause = if is_transient { Cause::Transient(None) } else { Cause::Rejected(reported.to_string()) };
    }
    Some(failure)
}

pub fn is_auth_failure(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401 | 403)
}

/// Returns the origin of the failed request. The rest of its URL may contain a secret.
pub fn request_origin(error: &reqwest::Error) -> String {
    error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

fn unreachable_failure(error: reqwest::Error) -> Failure {
    let cause = if error.is_builder() { Cause::Other } else { Cause::Connection };
    let origin = request_origin(&error);
    let message = format!("the model at {origin} cannot be reached: {}", root_cause(&error.without_url()));
    Failure::new(cause, Error::failed(message))
}

fn status_error(status: StatusCode, body: &str) -> Error {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    // Gemini wraps its error in a list.
    let reported = [&parsed["error"], &parsed[0]["error"]].into_iter().find(|error| !error.is_null());
    let message = describe(reported.unwrap_or(&body.into()));
    let error = Error::failed(format!("the model's provider answered {}: {message}", status.as_u16()));
    if is_auth_failure(status) { error.hint("check its API key in .env") } else { error }
}

/// Returns the provider's own words. OpenRouter has those of the provider behind it in `metadata`.
fn describe(reported: &Value) -> String {
    let mut message = value::thrown_text(reported).into_owned();
    if let Some(upstream) = reported["metadata"]["raw"].as_str() {
        message = format!("{message}: {upstream}");
    }
    value::truncate(&message, MAX_MESSAGE_BYTES).into_owned()
}
