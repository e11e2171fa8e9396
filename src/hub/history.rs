//! The last reloads of this process, for the console.

use std::collections::VecDeque;

use serde::Serialize;

use super::Hub;
use crate::clock::{self, Millis};
use crate::error::{Error, Location};
use crate::value;

const KEPT: usize = 20;

/// Newest first. The oldest with no files is the start.
pub(super) type History = VecDeque<Reload>;

#[derive(Clone, Serialize)]
pub(crate) struct Reload {
    #[serde(serialize_with = "clock::serialize")]
    time: Millis,
    version: String,
    changed: Vec<String>,
    errors: Vec<Mistake>,
}

#[derive(Clone, Serialize)]
struct Mistake {
    message: String,
    place: Option<String>,
    hints: Vec<String>,
    /// The line that it is on, as it was then.
    source: Option<String>,
}

impl Hub {
    pub(crate) fn reloads(&self) -> Vec<Reload> {
        self.0.history.lock().iter().cloned().collect()
    }

    pub(super) fn note_reload(&self, changed: &[String], errors: &[Error]) {
        let snapshot = self.snapshot();
        // Only a script's line is quoted: one of `.env` or `.mcp.json` may hold a key that is not yet known as a secret.
        let line_at = |place: &Location| {
            crate::script::Language::of(&place.file)?;
            let text =
                value::normalize_text(&std::fs::read_to_string(snapshot.catalog().layout.root.join(&place.file)).ok()?);
            Some(value::truncate(&self.mask().text(text.lines().nth(place.line?.checked_sub(1)?)?), 400).into_owned())
        };
        let mistake = |error: &Error| Mistake {
            message: error.message().to_owned(),
            place: error.location().map(Location::to_string),
            hints: error.hints().to_vec(),
            source: error.location().and_then(line_at),
        };
        let version = format!("{:.12}", value::digest(snapshot.files.iter().map(|unit| unit.version.as_bytes())));
        let mut history = self.0.history.lock();
        history.push_front(Reload {
            time: clock::now(),
            version,
            changed: changed.to_vec(),
            errors: errors.iter().map(mistake).collect(),
        });
        history.truncate(KEPT);
    }
}
