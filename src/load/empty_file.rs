//! Some editors empty a file for a moment while they save it. A file that has become empty therefore fails to load,
//! and keeps its last good version.

use crate::error::Error;

pub fn was_emptied(before: &str, after: &str) -> bool {
    after.trim().is_empty() && !before.trim().is_empty()
}

pub fn error() -> Error {
    Error::invalid("the file has become empty").hint("to remove its definitions, delete it or leave a comment in it")
}
