//! Why a request to a server has no result.

use reqwest::StatusCode;

use crate::error::{Error, ErrorKind, root_cause};
use crate::value::{self, Value};

const METHOD_NOT_FOUND: i64 = -32601;

pub(super) enum RequestError {
    /// The server answered with this JSON-RPC error object.
    Rpc(Value),
    /// The server answered with an HTTP error status, and perhaps with a JSON-RPC error as the body.
    Status(StatusCode, Option<Value>),
    /// The session no longer works, and the server has not run the request. It is safe to send it in a new session.
    NotDelivered(Error),
    /// The connection broke after the request was sent.
    Lost(Error),
    /// Only this request has failed.
    Failed(Error),
}

impl RequestError {
    /// The message leaves out the URL, which may contain a key.
    pub fn from_http(error: &reqwest::Error) -> Self {
        if error.is_connect() {
            Self::NotDelivered(Error::failed(format!("it cannot be reached: {}", root_cause(error))))
        } else {
            Self::Lost(Error::failed(root_cause(error)))
        }
    }

    pub fn rpc_error(&self) -> Option<&Value> {
        match self {
            Self::Rpc(error) | Self::Status(_, Some(error)) => Some(error),
            _ => None,
        }
    }

    pub fn is_method_not_found(&self) -> bool {
        self.rpc_error().is_some_and(|error| error["code"] == METHOD_NOT_FOUND)
    }

    pub fn is_unauthorized(&self) -> bool {
        matches!(self, Self::NotDelivered(error) | Self::Failed(error) if error.kind() == ErrorKind::Denied)
    }

    pub fn to_error(&self) -> Error {
        match self {
            Self::Rpc(error) => Error::failed(rpc_message(error)),
            Self::Status(status, rpc_error) => {
                let detail = rpc_error.as_ref().map(|error| format!(": {}", rpc_message(error))).unwrap_or_default();
                Error::failed(format!("the server answered with status {}{detail}", status.as_u16()))
            }
            Self::NotDelivered(error) | Self::Lost(error) | Self::Failed(error) => error.clone(),
        }
    }
}

fn rpc_message(error: &Value) -> String {
    match error["message"].as_str() {
        Some(message) => message.to_owned(),
        None => format!("the server answered with the error {}", value::truncate(&error.to_string(), 200)),
    }
}

pub(super) fn unauthorized() -> Error {
    Error::denied("the server does not accept the hub's credentials")
}

pub(super) fn connection_closed() -> Error {
    Error::failed("the connection closed")
}
