//! What `hub` declares.

use std::time::Duration;

use serde::Deserialize;

use super::Caller;
use crate::error::{Error, Place, Result};
use crate::value::{self, Size, Span, Value};

#[derive(Clone, Debug)]
pub struct Settings {
    pub name: String,
    pub place: Option<Place>,
    pub description: Option<String>,
    pub agent: Option<String>,
    pub restricted_surfaces: Vec<String>,
    pub limits: Limits,
    pub notify: Option<String>,
    pub sandbox: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "hub".into(),
            place: None,
            description: None,
            agent: None,
            restricted_surfaces: Caller::SURFACES.map(String::from).into(),
            limits: Limits::default(),
            notify: None,
            sandbox: true,
        }
    }
}

/// `docs/limits.md` says what each one bounds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub timeout: Span,
    pub memory: Size,
    pub request: Size,
    pub result: Size,
    pub nested: usize,
    pub calls: usize,
    pub audit_args: Size,
    pub audit_retention: Option<Span>,
}

impl Limits {
    pub fn check_result(&self, result: &Value) -> Result<()> {
        if value::size(result).is_some_and(|size| size <= self.result.0) {
            Ok(())
        } else {
            Err(self.too_large("the result"))
        }
    }

    pub fn too_large(&self, what: &str) -> Error {
        Error::failed(format!("{what} is over {}", self.result)).hint("the hub's `limits.result` sets this")
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Span(Duration::from_secs(30)),
            memory: Size::megabytes(128),
            request: Size::megabytes(8),
            result: Size::megabytes(16),
            nested: 16,
            calls: 2000,
            audit_args: Size(4096),
            audit_retention: None,
        }
    }
}
