//! The files of a hub that a test sees, and the temporary copy of them in which it runs.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use crate::domain::Layout;
use crate::process::blocking;

/// The hub's state, and large folders that are not part of a hub.
const EXCLUDED_AT_TOP_LEVEL: [&str; 4] = [Layout::STATE_FOLDER, "workspace", "target", Layout::VENV_FOLDER];
const EXCLUDED_AT_ANY_DEPTH: [&str; 2] = [".git", "node_modules"];

/// A temporary copy of a hub's folder, which is deleted on drop.
pub struct HubCopy {
    /// The canonical path of the copy.
    pub root: PathBuf,
    _temp_dir: TempDir,
}

impl HubCopy {
    pub fn create(source: &Path) -> io::Result<Self> {
        let owner_only = fs::Permissions::from_mode(0o700);
        let temp_dir = tempfile::Builder::new().prefix("hubrun-test-").permissions(owner_only).tempdir()?;
        let root = blocking(|| {
            copy_files(source, temp_dir.path())?;
            // Python files must be imported to list their tools. Nothing may write to this folder.
            if let Ok(venv) = source.join(Layout::VENV_FOLDER).canonicalize() {
                symlink(venv, temp_dir.path().join(Layout::VENV_FOLDER))?;
            }
            temp_dir.path().canonicalize()
        })?;
        Ok(Self { root, _temp_dir: temp_dir })
    }
}

/// Returns the folders in which a change can affect a test.
pub fn watched_folders(root: &Path) -> impl Iterator<Item = PathBuf> {
    walk(root).filter(|entry| entry.file_type().is_dir()).map(DirEntry::into_path)
}

/// Returns the paths of the test files, relative to `root`.
pub fn test_files(root: &Path) -> Vec<String> {
    let paths = walk(root).map(|entry| relative_path(root, &entry).to_string_lossy().into_owned());
    paths.filter(|path| is_test_file(path)).collect()
}

fn is_test_file(path: &str) -> bool {
    let file_name = path.rsplit('/').next().unwrap_or(path);
    let path = path.to_lowercase();
    path.starts_with("tests/") && path.ends_with("_test.lua") && !file_name.starts_with(['.', '#', '_'])
}

fn copy_files(source: &Path, destination: &Path) -> io::Result<()> {
    for entry in walk(source) {
        let target = destination.join(relative_path(source, &entry));
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

/// Symbolic links are followed, so that the copy has none through which a test could write to the original.
fn walk(root: &Path) -> impl Iterator<Item = DirEntry> {
    let walker = WalkDir::new(root).follow_links(true).sort_by_file_name();
    walker.into_iter().filter_entry(|entry| !is_excluded(entry)).flatten()
}

fn is_excluded(entry: &DirEntry) -> bool {
    let is_one_of = |names: &[&str]| names.iter().any(|name| entry.file_name() == *name);
    is_one_of(&EXCLUDED_AT_ANY_DEPTH) || (entry.depth() == 1 && is_one_of(&EXCLUDED_AT_TOP_LEVEL))
}

fn relative_path<'a>(root: &Path, entry: &'a DirEntry) -> &'a Path {
    entry.path().strip_prefix(root).unwrap_or(entry.path())
}
