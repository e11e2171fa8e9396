//! Turns the failures of a transport into the hub's errors.

use reqwest::StatusCode;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::error::{Error, root_cause};

pub(super) fn unauthorized() -> Error {
    Error::denied("the server does not accept the hub's credentials")
}

/// A message that could not be sent, or whose response never came.
pub(super) struct TransportFailure {
    /// It leaves out the URL, which may contain a key.
    pub error: Error,
    /// Whether the server may have received the message despite the failure.
    pub maybe_delivered: bool,
}

impl TransportFailure {
    pub fn not_delivered(error: Error) -> Self {
        Self { error, maybe_delivered: false }
    }

    pub fn maybe_delivered(error: Error) -> Self {
        Self { error, maybe_delivered: true }
    }

    pub fn classify(failure: &DynamicTransportError) -> Self {
        let http_error = match failure.error.downcast_ref() {
            Some(StreamableHttpError::<reqwest::Error>::Client(error)) => Some(error),
            _ => failure.error.downcast_ref::<reqwest::Error>(),
        };
        let Some(http_error) = http_error else {
            return Self::maybe_delivered(Error::failed(root_cause(&*failure.error)));
        };
        match http_error.status() {
            Some(StatusCode::UNAUTHORIZED) => Self::not_delivered(unauthorized()),
            Some(status) => Self {
                error: Error::failed(format!("the server answered with status {}", status.as_u16())),
                maybe_delivered: status != StatusCode::NOT_FOUND,
            },
            None if http_error.is_connect() => {
                Self::not_delivered(Error::failed(format!("it cannot be reached: {}", root_cause(http_error))))
            }
            None => Self::maybe_delivered(Error::failed(root_cause(http_error))),
        }
    }
}
