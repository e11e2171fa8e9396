//! Sends a request to a model provider, with retries, and turns its failures into errors.

use std::time::Duration;

use reqwest::{RequestBuilder, Response, StatusCode};

use crate::backoff::Backoff;
use crate::error::{Error, Result, root_cause};
use crate::net;
use crate::value::{self, Value};

const MAX_RETRIES: u32 = 4;
const INITIAL_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

/// Returns a successful response. It retries after a rate limit, a 408 or a server error.
pub async fn send_with_retries(build_request: impl Fn() -> Result<RequestBuilder>) -> Result<Response> {
    let mut backoff = Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF);
    let mut retries = 0;
    loop {
        let response = build_request()?.send().await.map_err(unreachable_error)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = net::retry_after(&response);
        let body = response.text().await.unwrap_or_default();
        if retries == MAX_RETRIES || !is_retryable(status, &body) {
            return Err(status_error(status, body));
        }
        tokio::time::sleep(backoff.next_delay_or(retry_after)).await;
        retries += 1;
    }
}

/// An exhausted quota looks like a rate limit, but waiting does not fix it.
fn is_retryable(status: StatusCode, body: &str) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500..) && !body.contains("insufficient_quota")
}

pub fn is_auth_failure(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401 | 403)
}

/// Returns the origin of the failed request. The rest of its URL may contain a secret.
pub fn request_origin(error: &reqwest::Error) -> String {
    error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

fn unreachable_error(error: reqwest::Error) -> Error {
    let origin = request_origin(&error);
    Error::failed(format!("the model at {origin} cannot be reached: {}", root_cause(&error.without_url())))
}

fn status_error(status: StatusCode, body: String) -> Error {
    let parsed: Value = serde_json::from_str(&body).unwrap_or_default();
    let message = error_message(&parsed).unwrap_or(body);
    let message = value::truncate(&message, 2000);
    let error = Error::failed(format!("the model's provider answered {}: {message}", status.as_u16()));
    if is_auth_failure(status) { error.hint("check its API key in .env") } else { error }
}

/// Returns the error that a response body or a streamed event reports, if any.
pub fn error_message(body: &Value) -> Option<String> {
    match &body["error"] {
        Value::Null => None,
        error => Some(value::thrown_text(error).into_owned()),
    }
}
