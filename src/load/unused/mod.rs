//! Finds what looks meant for the hub but is not used, so that `hubrun check` can name it.
//!
//! - [`top_level`] looks at the hub's own folder: misspelled folders, and other programs' features.
//! - [`files`] looks inside the folders that the hub loads, and [`skills`] at the skills.

mod files;
mod skills;
mod top_level;

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

use super::attempt::LoadAttempt;
use super::discover::Discovery;
use crate::domain::Layout;
use crate::error::{Error, Location};
use crate::markdown;
use crate::value::Map;

/// Returns a warning for each unused file or folder.
pub fn find_unused(root: &Path, discovery: &Discovery, attempts: &BTreeMap<String, LoadAttempt>) -> Vec<Error> {
    let mut warnings = top_level::warnings(root);
    warnings.extend(files::warnings(root, discovery));
    warnings.retain(|warning| !warning.location().is_some_and(|place| is_referenced(root, place, attempts)));
    warnings
}

/// Whether a script or an external tool names the file, or a loaded file read it. It is then that one's data.
fn is_referenced(root: &Path, place: &Location, attempts: &BTreeMap<String, LoadAttempt>) -> bool {
    let real_path = root.join(&place.file).canonicalize().ok();
    let name = regex::escape(place.file.rsplit('/').next().unwrap_or_default());
    // A path through a folder uses the whole folder only if that is at the top, as data folders are.
    let as_folder = if place.file.contains('/') { String::new() } else { format!(r#"|["']{name}/"#) };
    let mention = Regex::new(&format!(r#"["'/]{name}["' ]{as_folder}"#));
    let is_in_text = |text: &str| mention.as_ref().is_ok_and(|mention| mention.is_match(text));
    place.line.is_none()
        && attempts.iter().any(|(path, attempt)| {
            let is_code = !path.ends_with(".md") && !path.ends_with(".py");
            (is_code && is_in_text(&attempt.text))
                || attempt.reads.iter().any(|read| read.path.canonicalize().ok() == real_path)
        })
}

/// Without a `hub.lua`, the folder was made for another program, so all of that program's files are meant for it.
fn is_foreign(root: &Path) -> bool {
    !Layout::HUB_FILES.iter().any(|name| root.join(name).is_file())
}

fn not_used(path: &str, reason: &str, hint: impl Into<String>) -> Error {
    Error::invalid(format!("{path} is not used: {reason}")).at(Location::new(path, None)).hint(hint)
}

/// `fields` are the front matter of a Markdown file, and `unused` has the name and the hint of each field to report.
fn unused_field_warnings(kind: &str, path: &str, text: &str, fields: &Map, unused: &[(&str, &str)]) -> Vec<Error> {
    let warning = |&(name, hint): &(&str, &str)| {
        let location = Location::new(path, markdown::line_of(text, name).unwrap_or(1));
        Error::invalid(format!("the {kind}'s `{name}` is not used")).at(location).hint(hint)
    };
    unused.iter().filter(|(name, _)| fields.contains_key(*name)).map(warning).collect()
}
