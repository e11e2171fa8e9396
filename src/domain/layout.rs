//! What a hub's folder holds, and which parts of it scripts must leave alone.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::{Settings, Uses};
use crate::error::{Context, Error, Result};

/// A hub's place on disk. Every path in it has its links resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub root: PathBuf,
    /// Loaded files and folders that lie elsewhere: `$TOOL_DIR`, the targets of links, and what `file` read.
    pub loaded_elsewhere: BTreeSet<PathBuf>,
    /// The same for what is secret: a linked `.env` or `restricted/`, and the key.
    pub secret_elsewhere: BTreeSet<PathBuf>,
}

impl Layout {
    pub const STATE_FOLDER: &str = ".hubrun";
    pub const HUB_FILES: [&str; 2] = ["hub.lua", "hub.rhai"];
    pub const SCRIPT_FOLDERS: [&str; 6] = ["tools", "restricted", "agents", "teams", "flows", "connectors"];
    const ALSO_LOADED: [&str; 5] = ["lib", "schedule", "evals", "tests", "AGENTS.md"];

    /// What no script may read. Any file named `.env` is such a thing too, wherever it is.
    pub fn secret_paths(&self) -> impl Iterator<Item = PathBuf> {
        [".env", "restricted", Self::STATE_FOLDER]
            .iter()
            .map(|name| self.root.join(name))
            .chain(self.secret_elsewhere.clone())
    }

    /// What no script may write.
    pub fn protected_paths(&self) -> impl Iterator<Item = PathBuf> {
        let names = Self::HUB_FILES.iter().chain(&Self::SCRIPT_FOLDERS).chain(&Self::ALSO_LOADED);
        names.map(|name| self.root.join(name)).chain(self.loaded_elsewhere.clone()).chain(self.secret_paths())
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        // `/proc/self/environ` and `/proc/self/mem` would give away every secret at once.
        path.starts_with("/proc")
            || path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".env"))
            || self.secret_paths().any(|secret| is_within(path, &secret))
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        self.is_secret(path) || self.protected_paths().any(|fixed| is_within(path, &fixed))
    }

    /// The files named `.env` in or beneath `folder`.
    pub fn env_files_under(folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let found = |entry: fs::DirEntry| match entry.file_type() {
            Ok(kind) if kind.is_dir() => Self::env_files_under(&entry.path()),
            _ => Vec::from_iter(entry.file_name().eq_ignore_ascii_case(".env").then(|| entry.path())),
        };
        entries.flat_map(found).collect()
    }

    /// The real folders that `uses` grants a program to read and to write. The system grants all that is
    /// beneath a folder, so one that holds something forbidden cannot be granted at all.
    pub fn sandbox_paths(&self, uses: &Uses, settings: &Settings) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let grant = |folder: &PathBuf, writing: bool| {
            let real = self.resolve(folder).context(|| format!("cannot follow {}", folder.display()))?;
            let mut forbidden =
                self.secret_paths().chain(["/proc".into()]).chain(self.protected_paths().filter(|_| writing));
            let clash = forbidden.find(|path| is_within(path, &real) || is_within(&real, path));
            match clash
                .or_else(|| self.is_secret(&real).then(|| real.clone()))
                .or_else(|| Self::env_files_under(&real).pop())
            {
                None => Ok(real),
                Some(clash) => {
                    let (verb, clash) = (
                        if writing { "write" } else { "read" },
                        clash.strip_prefix(&self.root).unwrap_or(&clash).display(),
                    );
                    Err(Error::denied(format!(
                        "no program may {verb} `{}`, since that would take in {clash}",
                        folder.display()
                    ))
                    .hint("grant a folder of its own, such as workspace, with no file named .env in it"))
                }
            }
        };
        let read = uses.readable(settings).map(|folder| grant(folder, false)).collect::<Result<_>>()?;
        Ok((read, uses.writable(settings).map(|folder| grant(folder, true)).collect::<Result<_>>()?))
    }

    /// Where `path` really leads, from the hub's folder. Its last parts need not exist yet.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        const MOST_LINKS: usize = 40;
        let (mut resolved, mut rest, mut links) = (PathBuf::new(), self.root.join(path), 0);
        loop {
            let mut parts = rest.components();
            match parts.next() {
                None => return Ok(resolved),
                Some(Component::ParentDir) => _ = resolved.pop(),
                Some(Component::CurDir) => {}
                Some(part) => resolved.push(part),
            }
            rest = parts.as_path().to_owned();
            if let Ok(target) = fs::read_link(&resolved) {
                links += 1;
                if links > MOST_LINKS {
                    return Err(io::Error::other("too many links"));
                }
                resolved.pop();
                rest = target.join(rest);
            }
        }
    }
}

/// Letter case is ignored, because many file systems ignore it.
fn is_within(path: &Path, folder: &Path) -> bool {
    let mut parts = path.iter();
    folder.iter().all(|wanted| parts.next().is_some_and(|part| part.eq_ignore_ascii_case(wanted)))
}
