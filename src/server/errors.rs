//! How the hub's errors become HTTP statuses and responses.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::domain::Output;
use crate::error::{Error, ErrorKind};

/// The body is what `--json` prints for the error.
pub fn error_response(status: StatusCode, error: &Error) -> Response {
    (status, Json(Output::report(Err(error)))).into_response()
}

pub fn status_of(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::Held => StatusCode::ACCEPTED,
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::Denied => StatusCode::FORBIDDEN,
        ErrorKind::Failed => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::Unknown => StatusCode::BAD_GATEWAY,
        ErrorKind::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Timeout => StatusCode::GATEWAY_TIMEOUT,
    }
}
