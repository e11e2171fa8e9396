//! Files that declare definitions in other programs' layouts, but in a hub may well be something else: an
//! `agents/buyer.md` may be the instructions that `agents/buyer.lua` reads. They load after all others, and only if
//! they are not. An error in one fails `hubrun check`, but does not stop the hub from starting.

use super::config::{ConfigFormat, looks_like_tool};
use super::file_set::FileSet;
use super::python;
use super::source_path::SourcePath;
use crate::error::{Error, Location};

pub fn is_optional(path: &str) -> bool {
    let format = ConfigFormat::of(&SourcePath::new(path));
    matches!(format, Some(ConfigFormat::FlatAgent | ConfigFormat::FlatTool | ConfigFormat::ClientSettings))
        || python::files::is_tool_path(path)
}

/// Whether the text is that of a file with definitions. It is `None` if it cannot be read.
pub fn has_definitions(path: &str, text: Option<&str>) -> bool {
    match ConfigFormat::of(&SourcePath::new(path)) {
        Some(ConfigFormat::FlatTool) => text.is_some_and(looks_like_tool),
        _ if python::files::is_tool_path(path) => text.is_none_or(python::files::has_tools),
        _ => true,
    }
}

/// Returns a warning if the file is an agent that one of `files` declares too.
pub fn duplicate_agent_warning(path: &str, files: &FileSet) -> Option<Error> {
    let source_path = SourcePath::new(path);
    if ConfigFormat::of(&source_path) != Some(ConfigFormat::FlatAgent) {
        return None;
    }
    let scope = source_path.scope();
    let other = files.values().flat_map(|file| file.scope_owners()).find(|owner| owner.scope == scope)?;
    let message = format!("this file is not used, because {scope} is declared at {}", other.source.location);
    Some(Error::invalid(message).at(Location::new(path, None)).hint("rename it, or delete one of the two"))
}
