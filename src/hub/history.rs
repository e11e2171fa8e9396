//! The latest reloads of this process, for the console.

use std::collections::VecDeque;
use std::path::Path;

use serde::Serialize;

use super::Hub;
use crate::clock::{self, Millis};
use crate::error::{Error, Location};
use crate::script::Language;
use crate::value;

const MAX_RELOADS: usize = 20;
const MAX_SOURCE_LINE_LENGTH: usize = 400;

/// The newest reload is first. The oldest entry with no changed files is the start of the process.
pub(super) type ReloadHistory = VecDeque<ReloadRecord>;

#[derive(Clone, Serialize)]
pub(crate) struct ReloadRecord {
    #[serde(serialize_with = "clock::serialize")]
    time: Millis,
    version: String,
    changed: Vec<String>,
    errors: Vec<ReloadError>,
}

#[derive(Clone, Serialize)]
struct ReloadError {
    file: Option<String>,
    message: String,
    #[serde(rename = "place")]
    location: Option<String>,
    hints: Vec<String>,
    /// The line that has the error, as it was at the time.
    source: Option<String>,
}

impl Hub {
    pub(crate) fn reloads(&self) -> Vec<ReloadRecord> {
        self.0.history.lock().iter().cloned().collect()
    }

    pub(super) fn record_reload(&self, changed: &[String], errors: &[Error]) {
        let snapshot = self.snapshot();
        let root = &snapshot.catalog().layout.root;
        let describe = |error: &Error| ReloadError {
            file: error.location().map(|location| location.file.clone()),
            message: error.message().to_owned(),
            location: error.location().map(Location::to_string),
            hints: error.hints().to_vec(),
            source: error.location().and_then(|location| self.source_line(root, location)),
        };
        let version = format!("{:.12}", value::digest(snapshot.files.iter().map(|file| file.version.as_bytes())));
        let mut history = self.0.history.lock();
        history.push_front(ReloadRecord {
            time: clock::now(),
            version,
            changed: changed.to_vec(),
            errors: errors.iter().map(describe).collect(),
        });
        history.truncate(MAX_RELOADS);
    }

    /// Returns the masked text that a script of the hub has on the disk now.
    pub(crate) fn script_text(&self, path: &str) -> Option<String> {
        Language::of(path)?;
        let snapshot = self.snapshot();
        let is_broken = |reload: &ReloadRecord| reload.errors.iter().any(|error| error.file.as_deref() == Some(path));
        let is_known = snapshot.files.iter().any(|file| file.path() == path)
            || self.0.history.lock().front().is_some_and(is_broken);
        let text = std::fs::read_to_string(is_known.then(|| snapshot.catalog().layout.root.join(path))?).ok()?;
        Some(self.mask().text(&value::normalize_text(&text)).into_owned())
    }

    /// Returns the masked line at `location`.
    fn source_line(&self, root: &Path, location: &Location) -> Option<String> {
        // Only a script is quoted. A line of `.env` or `.mcp.json` may have a key that is not yet known as a secret.
        Language::of(&location.file)?;
        let text = std::fs::read_to_string(root.join(&location.file)).ok()?;
        let text = value::normalize_text(&text);
        let line_index = location.line?.checked_sub(1)?;
        let line = text.lines().nth(line_index)?;
        Some(value::truncate(&self.mask().text(line), MAX_SOURCE_LINE_LENGTH).into_owned())
    }
}
