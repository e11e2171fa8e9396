//! The loaded files of one version of the hub, and how two such versions differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::loaded_file::LoadedFile;
use crate::domain::{Layout, Settings};

/// Loaded files by their path.
pub type FileSet = BTreeMap<String, Arc<LoadedFile>>;

pub fn has_hub_file(files: &FileSet) -> bool {
    Layout::HUB_FILES.iter().any(|name| files.contains_key(*name))
}

/// Returns the settings that one of the files declares, or else the defaults.
pub fn settings(files: &FileSet) -> Settings {
    files.values().find_map(|file| file.definitions.settings.clone()).unwrap_or_default()
}

/// Whether the file at `path` was added, removed or edited between `old` and `new`.
pub fn is_changed(path: &str, old: &FileSet, new: &FileSet) -> bool {
    old.get(path).map(|file| &file.version) != new.get(path).map(|file| &file.version)
}

/// Returns the added and edited files, followed by the removed ones.
pub fn changed_paths(old: &FileSet, new: &FileSet) -> Vec<String> {
    let added_or_edited = new.keys().filter(|path| is_changed(path, old, new));
    let removed = old.keys().filter(|path| !new.contains_key(*path));
    added_or_edited.chain(removed).cloned().collect()
}

/// Restores the old version of a file in `new`. If there is none, or `new` already has it, the file is removed.
pub fn revert(path: &str, old: &FileSet, new: &mut FileSet) {
    if let Some(old_file) = old.get(path)
        && is_changed(path, old, new)
    {
        new.insert(path.to_owned(), old_file.clone());
    } else {
        new.remove(path);
    }
}
