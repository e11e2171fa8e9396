//! Elicitation: a question that a tool asks the user through the client.

use std::sync::Arc;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value::Map;

pub struct Question {
    /// The key under which the client returns the answer.
    pub name: String,
    pub text: String,
    /// The schema of the answer.
    pub fields: Arc<Schema>,
}

impl Question {
    pub fn no_elicitor_error() -> Error {
        Error::failed("there is nobody to ask: this needs a terminal, or an MCP client that supports elicitation")
    }
}

/// Asks the user, at a terminal or through an MCP client.
#[async_trait]
pub trait Elicitor: Send + Sync {
    /// Returns `None` if the user declines.
    async fn elicit(&self, question: Question) -> Result<Option<Map>>;
}
