//! The state of a supervised server at one moment.

use std::sync::Arc;

use super::api::Api;
use super::listing::Listing;
use super::session::ConnectorSession;
use crate::error::{Error, ErrorKind};

#[derive(Clone, Default)]
pub struct ConnectorStatus {
    pub(super) session: Option<Arc<ConnectorSession>>,
    /// The tools stay listed while the server reconnects, and are dropped if that fails.
    pub(super) listing: Option<Arc<Listing>>,
    /// Set once the spec of an `openapi` connector has been read.
    pub(super) api: Option<Arc<Api>>,
    /// The last attempt to connect failed, so calls do not wait for the server.
    pub(super) is_down: bool,
    pub last_error: Option<Error>,
}

impl ConnectorStatus {
    pub fn state(&self) -> &'static str {
        if self.session.is_some() || self.api.is_some() {
            "up"
        } else if self.is_down {
            "down"
        } else {
            "starting"
        }
    }

    /// Returns the protocol version of the current session.
    pub fn protocol_version(&self) -> Option<String> {
        Some(self.session.as_ref()?.info.protocol_version.clone())
    }

    /// Returns the server's advice to models on how to use it.
    pub fn instructions(&self) -> Option<&str> {
        self.listing.as_ref()?.instructions.as_deref()
    }

    pub(super) fn usable_session(&self) -> Option<&Arc<ConnectorSession>> {
        self.session.as_ref().filter(|session| session.connection.is_usable())
    }

    /// Whether a call need not wait, because the server is either usable or down.
    pub(super) fn is_settled(&self) -> bool {
        self.is_down || self.api.is_some() || self.usable_session().is_some()
    }

    /// Explains why the connector `name` has no tools.
    pub(super) fn unavailable_error(&self, name: &str) -> Error {
        match &self.last_error {
            Some(error) if self.is_down => {
                error.clone().with_kind(ErrorKind::Failed).about(format_args!("the connector \"{name}\" is down"))
            }
            _ => Error::failed(format!("the connector \"{name}\" has not started yet"))
                .hint("if it needs longer, raise its `timeout`"),
        }
    }
}
