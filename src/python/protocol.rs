//! The messages between the hub and a worker. `worker.py` has the other side.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::setup::PythonSetup;
use crate::error::{Context, Error, ErrorKind, Location, Result};
use crate::value::Value;

#[derive(Serialize)]
#[serde(tag = "method", rename_all = "snake_case")]
pub(super) enum Request<'a> {
    Load(&'a ModuleSources),
    Call(ToolCall<'a>),
    NeedsApproval(ToolCall<'a>),
}

impl Request<'_> {
    pub fn to_line(&self) -> Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self).context(|| "cannot send this to Python")?;
        line.push(b'\n');
        Ok(line)
    }
}

/// A file of tools and its helpers. Every path is absolute.
#[derive(Serialize)]
pub struct ModuleSources {
    pub path: PathBuf,
    /// The text of the file and of each helper.
    pub sources: BTreeMap<PathBuf, String>,
    /// The helpers that have tools of their own.
    pub other_tool_files: Vec<PathBuf>,
    /// The hub's `tools_local/`, which any file may import from.
    pub shared_folder: PathBuf,
}

#[derive(Serialize)]
pub(super) struct ToolCall<'a> {
    pub attribute: &'a str,
    pub id: &'a str,
    /// JSON text, as the SDK takes it.
    pub arguments: String,
}

#[derive(Clone, Deserialize)]
pub struct ToolDescription {
    /// Its name in the module.
    pub attribute: String,
    pub name: Value,
    pub description: String,
    pub schema: Value,
    /// In seconds.
    pub timeout: Option<f64>,
    pub is_enabled: bool,
    pub needs_approval: bool,
    /// Whether `needs_approval` is a function.
    pub has_approval_condition: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Response {
    Value(Value),
    /// MCP content blocks.
    Content(Vec<Value>),
    Failure(Failure),
}

impl Response {
    pub fn parse(line: &[u8]) -> Result<Self> {
        serde_json::from_slice(line).context(|| "cannot read the tool's result")
    }
}

/// An exception.
#[derive(Deserialize)]
pub(super) struct Failure {
    kind: ErrorKind,
    message: String,
    traceback: String,
    /// With `line`, the innermost frame in the hub's own files.
    file: Option<PathBuf>,
    line: Option<usize>,
    missing_module: Option<String>,
}

impl Failure {
    pub fn into_error(self, setup: &PythonSetup) -> Error {
        let root = &setup.layout.root;
        let file = self.file.as_ref().map(|file| file.strip_prefix(root).unwrap_or(file).to_string_lossy());
        let hint = match (&self.missing_module, &setup.interpreter) {
            (Some(module), Ok(interpreter)) => Some(interpreter.install_hint(root, module)),
            _ => setup.sandbox_hint(&self.traceback),
        };
        let error = Error::new(self.kind, self.message).at(file.map(|file| Location::new(file, self.line)));
        match self.missing_module.as_deref() {
            Some("hubzoid") => {
                error.with_hints(hint).hint("Hubzoid itself does not run, so its `current_user()` is None")
            }
            _ => error.with_hints(hint),
        }
    }
}
