//! An agent, a team, a flow and the hub's settings may each be declared only once.

use std::collections::HashMap;

use super::file_set::{self, FileSet};
use super::loaded_file::LoadedFile;
use crate::error::{Error, Location};

/// Reverts files in `new` until nothing is declared twice, and returns an error for each. Of two files that conflict,
/// the one that has just changed is reverted.
pub fn revert_duplicates(old: &FileSet, new: &mut FileSet) -> Vec<Error> {
    let mut errors = Vec::new();
    while let Some((path, error)) = find_duplicate(old, new) {
        file_set::revert(&path, old, new);
        errors.push(error);
    }
    errors
}

/// Returns the path of a file that repeats another declaration, and the error for it.
fn find_duplicate(old: &FileSet, new: &FileSet) -> Option<(String, Error)> {
    let (changed, unchanged): (Vec<_>, Vec<_>) = new.iter().partition(|(path, _)| file_set::is_changed(path, old, new));
    let mut first_locations = HashMap::new();
    for (path, file) in unchanged.into_iter().chain(changed) {
        for (subject, location) in unique_declarations(file) {
            if let Some(first_location) = first_locations.insert(subject.clone(), location) {
                let error = Error::invalid(format!("{subject} is already declared at {first_location}"));
                return Some((path.clone(), error.at(location.clone())));
            }
        }
    }
    None
}

/// Returns the declarations in `file` that must be unique: what an error calls each, and where it is.
fn unique_declarations(file: &LoadedFile) -> impl Iterator<Item = (String, &Location)> {
    let owners = file.scope_owners().map(|owner| (owner.scope.to_string(), &owner.source.location));
    let settings_location = file.definitions.settings.as_ref().and_then(|settings| settings.location.as_ref());
    owners.chain(settings_location.map(|location| ("the hub".to_owned(), location)))
}
