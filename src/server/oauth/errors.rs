//! OAuth's errors: a code from the standards, and a description.

use axum::Json;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::error::Error;
use crate::value::json;

const UNAVAILABLE: &str = "temporarily_unavailable";

#[derive(Debug)]
pub struct OAuthError {
    pub code: &'static str,
    pub description: String,
}

impl OAuthError {
    pub fn new(code: &'static str, description: impl Into<String>) -> Self {
        Self { code, description: description.into() }
    }

    pub fn invalid_request(description: impl Into<String>) -> Self {
        Self::new("invalid_request", description)
    }

    pub fn rate_limited(error: Error) -> Response {
        Self::new(UNAVAILABLE, error.message()).into_response()
    }
}

/// For the database's errors. A client keeps its tokens after this one, and it is told nothing of the hub's machine.
impl From<Error> for OAuthError {
    fn from(error: Error) -> Self {
        tracing::error!("an OAuth request failed: {error}");
        Self::new(UNAVAILABLE, "the hub cannot answer right now; try again")
    }
}

impl IntoResponse for OAuthError {
    fn into_response(self) -> Response {
        let body = Json(json!({ "error": self.code, "error_description": self.description }));
        match self.code {
            UNAVAILABLE => (StatusCode::SERVICE_UNAVAILABLE, body).into_response(),
            "invalid_client" => {
                let challenge = [(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"hubrun\""))];
                (StatusCode::UNAUTHORIZED, challenge, body).into_response()
            }
            _ => (StatusCode::BAD_REQUEST, body).into_response(),
        }
    }
}
