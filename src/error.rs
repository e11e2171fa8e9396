//! The crate's one error type.
//!
//! An [`Error`] has an [`ErrorKind`], a message, an optional [`Location`] and hints. It keeps all of them when it
//! passes through a script or a journal, and is displayed in the same way on every surface. [`Context`] converts
//! other libraries' errors into it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A result whose error is hubrun's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call did not return a value. It is the `outcome` in the audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The work was tried and failed.
    #[serde(rename = "error")]
    Failed,
    /// The caller may not do this, or there is no such tool.
    Denied,
    /// The arguments, the usage or the hub's files are wrong.
    Invalid,
    /// The deadline passed.
    Timeout,
    /// The caller gave up, or the hub stopped.
    Cancelled,
    /// The call is waiting, for an approval or for a time.
    Held,
    /// The work may or may not have been done.
    Unknown,
}

impl ErrorKind {
    /// The word that scripts, `--json` and the audit log use for this kind.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failed => "error",
            Self::Denied => "denied",
            Self::Invalid => "invalid",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Held => "held",
            Self::Unknown => "unknown",
        }
    }
}

/// A file of the hub, and a line in it when one is known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Location {
    pub file: String,
    pub line: Option<usize>,
}

impl Location {
    pub fn new(file: impl Into<String>, line: impl Into<Option<usize>>) -> Self {
        Self { file: file.into(), line: line.into() }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}", self.file),
            None => f.write_str(&self.file),
        }
    }
}

/// What went wrong, where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error(Box<Details>);

// Journals store this as JSON, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    #[serde(rename = "place")]
    location: Option<Location>,
    hints: Vec<String>,
    approval: Option<String>,
    run: Option<String>,
    /// The approvals that a held call spends when it is made again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    approvals_needed: Vec<String>,
    /// A connector's failed response as its server sent it, `{"result": ...}` or `{"error": ...}`, for the hub's own
    /// MCP client.
    #[serde(skip)]
    relayed_response: Option<serde_json::Value>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details {
            kind,
            message,
            location: None,
            hints: Vec::new(),
            approval: None,
            run: None,
            approvals_needed: Vec::new(),
            relayed_response: None,
        }))
    }

    /// An ordinary failure.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// A refusal.
    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Denied, message)
    }

    /// Wrong arguments or wrong usage.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Adds a line that says what to do.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hints.push(hint.into());
        self
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message alone, without its location or hints.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The id of the approval that a held call waits for.
    pub fn approval(&self) -> Option<&str> {
        self.0.approval.as_deref()
    }

    pub(crate) fn run(&self) -> Option<&str> {
        self.0.run.as_deref()
    }

    pub(crate) fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    pub(crate) fn hints(&self) -> &[String] {
        &self.0.hints
    }

    pub(crate) fn with_hints(mut self, hints: impl IntoIterator<Item = String>) -> Self {
        self.0.hints.extend(hints);
        self
    }

    /// Adds "did you mean" when one of `known` is close to `input`.
    pub(crate) fn suggest<S: AsRef<str>>(self, input: &str, known: impl IntoIterator<Item = S>) -> Self {
        self.with_hints(closest_match(input, known).map(|name| format!("did you mean `{name}`?")))
    }

    /// Sets the location, unless the error already has one from deeper in the call.
    pub(crate) fn at(mut self, location: impl Into<Option<Location>>) -> Self {
        self.0.location = self.0.location.take().or(location.into());
        self
    }

    /// Prefixes the message, as in `subject: message`.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn with_approval(mut self, id: impl Into<Option<String>>) -> Self {
        self.0.approval = id.into();
        self
    }

    pub(crate) fn with_run(mut self, id: impl Into<Option<String>>) -> Self {
        self.0.run = id.into();
        self
    }

    pub(crate) fn approvals_needed(&self) -> &[String] {
        &self.0.approvals_needed
    }

    pub(crate) fn with_approvals_needed(mut self, ids: Vec<String>) -> Self {
        self.0.approvals_needed = ids;
        self
    }

    pub(crate) fn relayed_response(&self) -> Option<&serde_json::Value> {
        self.0.relayed_response.as_ref()
    }

    pub(crate) fn with_relayed_response(mut self, response: Option<serde_json::Value>) -> Self {
        self.0.relayed_response = response;
        self
    }

    /// Rewrites the message and every hint.
    pub(crate) fn map_text(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        self.0.message = rewrite(&self.0.message);
        for hint in &mut self.0.hints {
            *hint = rewrite(hint);
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if let Some(location) = &self.0.location {
            write!(f, "\n  --> {location}")?;
        }
        for hint in &self.0.hints {
            write!(f, "\n  help: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Converts another library's error into an [`Error`] whose message begins with the action that failed.
pub(crate) trait Context<T> {
    fn context<S: fmt::Display>(self, describe_action: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn context<S: fmt::Display>(self, describe_action: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| Error::failed(format!("{}: {}", describe_action(), root_cause(&error))))
    }
}

/// Logs the errors of a task that runs again and again. An error is logged when it first occurs, and not while it
/// repeats.
#[derive(Default)]
pub(crate) struct RepeatingErrorLog {
    last_error: Option<Error>,
}

impl RepeatingErrorLog {
    pub fn record<T>(&mut self, result: &Result<T>) {
        let error = result.as_ref().err();
        if let Some(error) = error
            && self.last_error.as_ref() != Some(error)
        {
            tracing::error!("{error}");
        }
        self.last_error = error.cloned();
    }
}

/// Returns the message of the innermost error of a chain, which is the one that says what happened.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Returns the name among `known` that `input` is most likely a typo for.
pub(crate) fn closest_match<S: AsRef<str>>(input: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let lowercase_input = input.to_lowercase();
    let max_distance = (input.len() / 3).clamp(1, 3);
    let mut candidates = Vec::new();
    for name in known {
        let name = name.as_ref();
        if name == input || name.len().abs_diff(input.len()) > max_distance {
            continue;
        }
        let distance = strsim::osa_distance(&lowercase_input, &name.to_lowercase());
        if distance <= max_distance {
            candidates.push((distance, name.to_owned()));
        }
    }
    candidates.into_iter().min().map(|(_, name)| name)
}
