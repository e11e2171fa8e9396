//! The layout of a hub's folder, and the parts of it that scripts may not read or write.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::{Settings, Uses};
use crate::error::{Context, Error, Result};

const MAX_SYMLINKS: usize = 40;

/// Where a hub is on disk. Every path in it has its symlinks resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub root: PathBuf,
    /// Loaded files and folders elsewhere: `$TOOL_DIR`, the targets of symlinks, and what `file` read.
    pub external_loaded_paths: BTreeSet<PathBuf>,
    /// Secret files and folders elsewhere: the target of a symlinked `.env` or `restricted/`, and the key file.
    pub external_secret_paths: BTreeSet<PathBuf>,
}

impl Layout {
    pub const STATE_FOLDER: &str = ".hubrun";
    pub const SKILLS_FOLDER: &str = "skills";
    pub const PYTHON_FOLDER: &str = "tools_local";
    /// The hub's Python virtual environment.
    pub const VENV_FOLDER: &str = ".venv";
    pub const HUB_FILES: [&str; 2] = ["hub.lua", "hub.rhai"];
    pub const SCRIPT_FOLDERS: [&str; 6] = ["tools", "restricted", "agents", "teams", "flows", "connectors"];
    /// A folder with one of these is a hub too, but only if the user names it.
    pub const OTHER_HUB_FILES: [&str; 2] = ["AGENTS.md", "nebflow.json"];
    const OTHER_LOADED_PATHS: [&str; 8] =
        ["lib", "schedule", "evals", "tests", "AGENTS.md", "nebflow.json", Self::PYTHON_FOLDER, Self::VENV_FOLDER];

    /// Returns the paths that no script may read. Any file named `.env` is secret too, wherever it is.
    pub fn secret_paths(&self) -> impl Iterator<Item = PathBuf> {
        let names = [".env", "restricted", Self::STATE_FOLDER];
        names.into_iter().map(|name| self.root.join(name)).chain(self.external_secret_paths.clone())
    }

    /// Returns the paths that no script may write.
    pub fn protected_paths(&self) -> impl Iterator<Item = PathBuf> {
        let names = Self::HUB_FILES.iter().chain(&Self::SCRIPT_FOLDERS).chain(&Self::OTHER_LOADED_PATHS);
        names.map(|name| self.root.join(name)).chain(self.external_loaded_paths.clone()).chain(self.secret_paths())
    }

    /// Returns an equivalent layout, without the loaded paths that its usual folders already protect.
    pub fn without_redundant_paths(&self) -> Self {
        let base = Self { external_loaded_paths: BTreeSet::new(), ..self.clone() };
        let paths = self.external_loaded_paths.iter().filter(|path| !base.is_protected(path));
        Self { external_loaded_paths: paths.cloned().collect(), ..base }
    }

    /// Returns the interpreter of the hub's virtual environment, if there is one.
    pub fn venv_python(&self) -> Option<PathBuf> {
        Some(self.root.join(Self::VENV_FOLDER).join("bin/python")).filter(|path| path.symlink_metadata().is_ok())
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        // `/proc/self/environ` and `/proc/self/mem` would reveal every secret at once.
        path.starts_with("/proc")
            || path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".env"))
            || self.secret_paths().any(|secret| is_within(path, &secret))
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        self.is_secret(path) || self.protected_paths().any(|protected| is_within(path, &protected))
    }

    /// Returns the files named `.env` in `folder` and its subfolders.
    pub fn env_files_under(folder: &Path) -> Vec<PathBuf> {
        let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
        let mut files = Vec::new();
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                files.extend(Self::env_files_under(&entry.path()));
            } else if entry.file_name().eq_ignore_ascii_case(".env") {
                files.push(entry.path());
            }
        }
        files
    }

    /// Returns the resolved folders that `uses` lets a sandboxed program read, and those that it may write.
    pub fn sandbox_paths(&self, uses: &Uses, settings: &Settings) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let readable = uses.readable(settings).map(|folder| self.sandbox_path(folder, FolderAccess::Read));
        let writable = uses.writable(settings).map(|folder| self.sandbox_path(folder, FolderAccess::Write));
        Ok((readable.collect::<Result<_>>()?, writable.collect::<Result<_>>()?))
    }

    /// Resolves a folder for the sandbox. The operating system grants everything beneath a folder, so a folder that
    /// contains anything forbidden cannot be granted at all.
    fn sandbox_path(&self, folder: &Path, access: FolderAccess) -> Result<PathBuf> {
        let resolved = self.resolve(folder).context(|| format!("cannot follow {}", folder.display()))?;
        let Some(forbidden) = self.find_forbidden_path(&resolved, access) else { return Ok(resolved) };
        let forbidden = forbidden.strip_prefix(&self.root).unwrap_or(&forbidden).display();
        let verb = match access {
            FolderAccess::Read => "read",
            FolderAccess::Write => "write",
        };
        let message = format!("no program may {verb} `{}`, because it includes {forbidden}", folder.display());
        Err(Error::denied(message)
            .hint("list a separate folder, such as workspace, that contains none of the hub's scripts or secrets"))
    }

    /// Finds a forbidden path that `folder` contains or is inside of.
    fn find_forbidden_path(&self, folder: &Path, access: FolderAccess) -> Option<PathBuf> {
        let overlaps = |path: &PathBuf| is_within(path, folder) || is_within(folder, path);
        if let Some(secret) = self.secret_paths().chain(["/proc".into()]).find(overlaps) {
            return Some(secret);
        }
        if access == FolderAccess::Write
            && let Some(protected) = self.protected_paths().find(overlaps)
        {
            return Some(protected);
        }
        if self.is_secret(folder) {
            return Some(folder.to_owned());
        }
        Self::env_files_under(folder).pop()
    }

    /// Resolves `path` against the hub's folder, following symlinks. Its last components need not exist yet.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let mut resolved = PathBuf::new();
        let mut remaining = self.root.join(path);
        let mut symlink_count = 0;
        loop {
            let mut components = remaining.components();
            match components.next() {
                None => return Ok(resolved),
                Some(Component::ParentDir) => _ = resolved.pop(),
                Some(Component::CurDir) => {}
                Some(component) => resolved.push(component),
            }
            remaining = components.as_path().to_owned();
            if let Ok(target) = fs::read_link(&resolved) {
                symlink_count += 1;
                if symlink_count > MAX_SYMLINKS {
                    return Err(io::Error::other("too many symbolic links"));
                }
                resolved.pop();
                remaining = target.join(remaining);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum FolderAccess {
    Read,
    Write,
}

/// Whether `path` is `folder` or is beneath it. Case is ignored, because many file systems ignore it.
fn is_within(path: &Path, folder: &Path) -> bool {
    let mut components = path.iter();
    folder.iter().all(|expected| components.next().is_some_and(|component| component.eq_ignore_ascii_case(expected)))
}
