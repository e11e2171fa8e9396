//! What the hub needs from a messaging service.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::domain::ToolFile;
use crate::error::{Error, Result};
use crate::value::Value;

#[async_trait]
pub trait Adapter: Send + Sync {
    /// Says as whom the hub is connected, or what is wrong with its credentials.
    async fn check(&self) -> Result<String>;

    /// Stores events as they come, until the connection ends. A service that has a webhook never returns.
    async fn listen(&self) -> Result<()> {
        std::future::pending().await
    }

    /// Returns the mail address of a user who may talk to the hub. The error for any other is `Denied`.
    async fn email_of(&self, user: &str) -> Attempt<String>;

    /// Returns where a person is written to in private.
    async fn address_of(&self, email: &str) -> Attempt<Address>;

    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Attempt<Vec<u8>>;

    /// Shows that a message is being worked on, or no longer is.
    async fn show_progress(&self, at: &Address, message_id: &str, is_working: bool) -> Attempt<()>;

    /// Returns what identifies the new message.
    async fn send(&self, to: &Address, message: Outgoing<'_>) -> Attempt<Value>;

    /// The most that the text of a request can have, as `markup::width` counts.
    fn max_request_width(&self) -> usize;
}

/// A chat, and perhaps a thread in it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub chat: String,
    pub thread: Option<String>,
    /// Whether only one person reads it.
    pub is_private: bool,
    /// Whom the hub answers there, once it knows who they are.
    pub author: Option<Author>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Author {
    pub user: String,
    pub name: String,
}

impl Address {
    pub fn of_user(user: &str) -> Self {
        Self { chat: user.into(), thread: None, is_private: true, author: None }
    }
}

/// A file that a person has sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    /// Its id or its address at the service.
    pub source: String,
}

#[derive(Clone, Copy)]
pub enum Outgoing<'a> {
    /// In the formatting that `markup` writes.
    Text(&'a str),
    File(&'a ToolFile),
    /// Plain text, with buttons that decide an approval.
    Request {
        approval: &'a str,
        text: &'a str,
    },
    /// What became of the request in an earlier message.
    Outcome {
        message: &'a Value,
        request: &'a str,
        outcome: &'a str,
    },
}

pub type Attempt<T> = Result<T, Failure>;

pub enum Failure {
    /// Nothing was done, and it may work later. The service may have said when.
    Temporary(Error, Option<Duration>),
    /// The service may have done it.
    Uncertain(Error),
    /// The recipient has to write first.
    Unreachable(Error),
    Permanent(Error),
}

impl Failure {
    pub fn error(&self) -> &Error {
        match self {
            Self::Temporary(error, _) | Self::Uncertain(error) | Self::Unreachable(error) | Self::Permanent(error) => {
                error
            }
        }
    }

    pub fn into_error(self) -> Error {
        self.error().clone()
    }

    /// For a request that changes nothing, and so can be repeated.
    pub fn repeatable(self) -> Self {
        if let Self::Uncertain(error) = self { Self::Temporary(error, None) } else { self }
    }
}

/// An error of the hub's own, such as that of its database.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Temporary(error, None)
    }
}
