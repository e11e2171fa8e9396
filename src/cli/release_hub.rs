//! The release hub that stands in where a git work tree has no hub. It lives in `.git/hubrun/`, so the tree stays clean.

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

/// Whether a command turns to the release hub when it finds no other.
#[derive(Clone, Copy)]
pub enum Fallback {
    Never,
    /// Only if a release was started in this repository before.
    IfPresent,
    Create,
}

impl Fallback {
    /// The release hub's folder, with this binary's files in it. `no_hub` is the error if it is not to be used.
    pub fn root(self, no_hub: Error) -> Result<PathBuf> {
        let root = match self {
            Self::Never => return Err(no_hub),
            Self::IfPresent => folder().ok().filter(|root| root.is_dir()).ok_or(no_hub)?,
            Self::Create => folder().map_err(|why| no_hub.hint(format!("to release a repository, {why}")))?,
        };
        write_files(&root).and_then(|()| root.canonicalize()).context(|| format!("cannot write {}", root.display()))
    }
}

/// All the work trees of a repository share it. The error says what to do.
fn folder() -> Result<PathBuf, String> {
    let mut git = Command::new("git");
    git.args(["rev-parse", "--is-inside-work-tree", "--git-common-dir"]).env_remove("GIT_DIR");
    let output = git.output().map_err(|error| format!("install git, which cannot be started: {error}"))?;
    match output.stdout.trim_ascii_end().strip_prefix(b"true\n") {
        Some(git_folder) => Ok(Path::new(OsStr::from_bytes(git_folder)).join(FOLDER)),
        None if output.stderr.is_empty() => Err("run this in its work tree".into()),
        None => Err(format!("run this in its work tree; git says: {}", String::from_utf8_lossy(&output.stderr).trim())),
    }
}

/// The files are read-only, since an edit would not last. Each appears whole, since commands may start together.
fn write_files(root: &Path) -> io::Result<()> {
    for (path, text) in Template::Release.files().iter().filter(|(path, _)| !path.starts_with("tests/")) {
        let file = root.join(path);
        if fs::read(&file).is_ok_and(|present| present == text.as_bytes()) {
            continue;
        }
        fs::create_dir_all(file.parent().unwrap_or(root))?;
        let mut draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o444)).tempfile_in(root)?;
        draft.write_all(text.as_bytes())?;
        draft.persist(file)?;
    }
    Ok(())
}
