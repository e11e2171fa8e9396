//! Errors in the shape that OpenAI's clients read.

use axum::Json;
use axum::body::to_bytes;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};

use crate::error::{Error, ErrorKind};
use crate::server::errors::status_of;
use crate::value::{Value, json};

/// This stops OpenAI's clients from retrying, which would run the agent's tools again.
const NO_RETRY: [(&str, &str); 1] = [("x-should-retry", "false")];

fn shape(message: &str, error_type: &str, code: &str) -> Value {
    json!({ "error": { "message": message, "type": error_type, "param": null, "code": code } })
}

pub fn body(error: &Error) -> Value {
    shape(&error.to_string(), "invalid_request_error", error.kind().as_str())
}

pub fn response(error: &Error) -> Response {
    let status = if error.kind() == ErrorKind::Denied { StatusCode::NOT_FOUND } else { status_of(error) };
    (status, NO_RETRY, Json(body(error))).into_response()
}

pub fn over_budget(error: &Error) -> Response {
    let body = shape(&error.to_string(), "insufficient_quota", "insufficient_quota");
    (StatusCode::TOO_MANY_REQUESTS, NO_RETRY, Json(body)).into_response()
}

pub async fn no_such_route() -> Response {
    response(&Error::denied("there is no such route").hint("the hub serves /v1/chat/completions and /v1/models"))
}

/// Converts the errors that `/v1` shares with the other routes, such as a wrong token, and those of axum itself.
pub async fn reshape(response: Response) -> Response {
    if response.status().is_success() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let reported: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    if reported["error"].is_object() {
        return (head, bytes).into_response();
    }
    let text = String::from_utf8_lossy(&bytes);
    let message = reported["error"].as_str().unwrap_or(&text);
    let message = if message.is_empty() { head.status.canonical_reason().unwrap_or_default() } else { message };
    let outcome = reported["outcome"].as_str().unwrap_or(ErrorKind::Invalid.as_str());
    let body = match head.status {
        StatusCode::UNAUTHORIZED => shape(message, "invalid_request_error", "invalid_api_key"),
        StatusCode::TOO_MANY_REQUESTS => shape(message, "requests", "rate_limit_exceeded"),
        status if status.is_server_error() => shape(message, "server_error", outcome),
        _ => shape(message, "invalid_request_error", outcome),
    };
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(CONTENT_TYPE);
    (head, Json(body)).into_response()
}
