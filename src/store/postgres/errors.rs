//! What PostgreSQL's errors mean for the hub.

use std::error::Error as _;
use std::time::Duration;

use tokio_postgres::error::SqlState;

use crate::error::Error;
use crate::value::HumanDuration;

/// Why a statement or a connection failed.
#[derive(Clone)]
pub struct Failure {
    pub kind: FailureKind,
    pub reason: String,
    hint: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// The database is unreachable, restarting, read-only or overloaded. The same statement may work later.
    Outage,
    /// The transaction was rolled back to end a deadlock, and can be run again.
    Deadlock,
    /// The statement itself was refused.
    Statement,
}

impl Failure {
    pub fn outage(reason: impl Into<String>) -> Self {
        Self { kind: FailureKind::Outage, reason: reason.into(), hint: None }
    }

    pub fn timeout(limit: Duration) -> Self {
        Self::outage(format!("it did not answer within {}", HumanDuration(limit)))
    }

    /// Returns the error for whoever set the database up. Callers do not learn its address.
    pub fn to_connect_error(&self, address: &str) -> Error {
        Error::failed(format!("cannot use the PostgreSQL database at {address}: {}", self.reason))
            .with_hints(self.hint.map(String::from))
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self { kind: kind_of(error.code()), reason: describe(&error), hint: hint_for(&error) }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let state = if failure.kind == FailureKind::Outage { "is unavailable" } else { "cannot be used" };
        Error::failed(format!("the hub's database {state}: {}", failure.reason))
    }
}

fn kind_of(code: Option<&SqlState>) -> FailureKind {
    /// Connections, transaction state, authorization, a missing database, resources, locks, and shutdown.
    const OUTAGE_CLASSES: [&str; 7] = ["08", "25", "28", "3D", "53", "55", "57"];
    match code {
        Some(&SqlState::T_R_DEADLOCK_DETECTED) => FailureKind::Deadlock,
        Some(code) if !OUTAGE_CLASSES.iter().any(|class| code.code().starts_with(class)) => FailureKind::Statement,
        _ => FailureKind::Outage,
    }
}

/// The server's details are left out, since they may quote a row.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(from_server), _) => from_server.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn hint_for(error: &tokio_postgres::Error) -> Option<&'static str> {
    match error.code() {
        Some(&SqlState::INVALID_PASSWORD) => Some("check the URL's user and password; write a % in them as %25"),
        Some(&SqlState::INVALID_CATALOG_NAME) => {
            Some("check the name after the URL's last /, or create it with `createdb`; hubrun creates only its tables")
        }
        Some(&SqlState::INVALID_SCHEMA_NAME) => Some("create the schema that `search_path` names"),
        Some(&SqlState::TOO_MANY_CONNECTIONS) => Some("raise the server's `max_connections`, or use pgbouncer"),
        Some(&SqlState::DUPLICATE_TABLE) => Some("give the hub a database of its own; nothing was changed"),
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => Some("make the URL's user the database's owner"),
        None if describe(error).contains("password missing") => Some("put the password in the URL, as USER:PASSWORD@"),
        None if describe(error).contains("certificate") => {
            Some("the URL's `sslrootcert` must name the authority that signed a certificate for this host")
        }
        None => Some("check the URL's host, port and `sslmode`, and that the server is running"),
        Some(_) => None,
    }
}
