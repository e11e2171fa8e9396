//! Why a model gave no reply, sorted by what the hub can do about it.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::error::Error;

/// How providers say that a request does not fit in the model's context window.
static CONTEXT_FULL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "context_length_exceeded|ContextWindowExceeded|(prompt|input) (is )?too long|maximum (context|prompt|model) length|\
         exceeds? (the )?(model.s |available )?context (size|window|limit|length)|input token count.*exceeds|\
         reduce the length of the messages",
    )
});
static FILTERED: LazyLock<Regex> =
    LazyLock::new(|| pattern("content_filter|content_policy_violation|content filtering policy|usage policy"));

pub struct Failure {
    pub error: Error,
    pub cause: Cause,
}

#[derive(PartialEq)]
pub enum Cause {
    /// There was no response.
    Connection,
    /// The same request may succeed later. The provider may have said when.
    Transient(Option<Duration>),
    /// Waiting will not help, but another model may.
    Unavailable,
    /// The provider will not take the request as it is. This is all that it said.
    Rejected(String),
    ContextFull,
    /// The model refused, or a content filter stepped in.
    Refused,
    Other,
}

impl Failure {
    pub fn new(cause: Cause, error: Error) -> Self {
        Self { error, cause }
    }

    /// Recognizes a full context window or a filter by what the provider said, since their statuses and codes differ.
    pub fn recognize(said: &str, error: Error) -> Self {
        if CONTEXT_FULL.is_match(said) {
            Self::context_full(error)
        } else if FILTERED.is_match(said) {
            Self::new(Cause::Refused, error.about("the provider's content filter stopped the request"))
        } else {
            error.into()
        }
    }

    pub fn context_full(error: Error) -> Self {
        let error = error.about("the model's context window is full");
        Self::new(
            Cause::ContextFull,
            error.hint("shorten the prompt, give the agent fewer tools, or use a larger model"),
        )
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(Cause::Other, error)
    }
}

/// Compiles a constant pattern that ignores case.
pub fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("it is valid")
}
