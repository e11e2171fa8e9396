//! The built-in release hub, which is used in a git work tree that has no hub.
//!
//! It is written to `.git/hubrun/`, so the work tree stays clean.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use super::templates::Template;
use crate::error::{Context, Error, Result};

pub const FLOW: &str = "release";
const FOLDER: &str = "hubrun";

/// Whether a command falls back to the release hub when it finds no other.
#[derive(Clone, Copy)]
pub enum Fallback {
    Never,
    /// Only if a release was started in this repository before.
    IfPresent,
    Create,
}

impl Fallback {
    /// Writes this binary's release hub and returns its folder. Returns `not_found` if the fallback does not apply.
    pub fn hub_root(self, not_found: Error) -> Result<PathBuf> {
        let root = match self {
            Self::Never => return Err(not_found),
            Self::IfPresent => match locate_folder() {
                Ok(root) if root.is_dir() => root,
                _ => return Err(not_found),
            },
            Self::Create => {
                locate_folder().map_err(|advice| not_found.hint(format!("to release a repository, {advice}")))?
            }
        };
        let cannot_write = || format!("cannot write {}", root.display());
        write_files(&root).context(cannot_write)?;
        root.canonicalize().context(cannot_write)
    }
}

/// Returns the folder, which all work trees of a repository share. The error is advice on what to do.
fn locate_folder() -> Result<PathBuf, String> {
    let mut git = Command::new("git");
    git.args(["rev-parse", "--is-inside-work-tree", "--git-common-dir"]).env_remove("GIT_DIR");
    let output = git.output().map_err(|error| format!("install git, which cannot be started: {error}"))?;
    match output.stdout.trim_ascii_end().strip_prefix(b"true\n") {
        Some(git_folder) => Ok(Path::new(OsStr::from_bytes(git_folder)).join(FOLDER)),
        None if output.stderr.is_empty() => Err("run this in its work tree".into()),
        None => Err(format!("run this in its work tree; git says: {}", String::from_utf8_lossy(&output.stderr).trim())),
    }
}

/// The files are read-only, since an edit would be overwritten. Each is written atomically, since several commands
/// may start at the same time.
fn write_files(root: &Path) -> io::Result<()> {
    for (path, text) in Template::Release.files().iter().filter(|(path, _)| !path.starts_with("tests/")) {
        let file = root.join(path);
        if fs::read(&file).is_ok_and(|existing| existing == text.as_bytes()) {
            continue;
        }
        fs::create_dir_all(file.parent().unwrap_or(root))?;
        let read_only = fs::Permissions::from_mode(0o444);
        let mut temp_file = tempfile::Builder::new().permissions(read_only).tempfile_in(root)?;
        temp_file.write_all(text.as_bytes())?;
        temp_file.persist(file)?;
    }
    Ok(())
}
