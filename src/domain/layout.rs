//! What a hub's folder holds, and which parts of it scripts must leave alone.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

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
    pub const STATE: &str = ".hubrun";
    pub const MARKERS: [&str; 2] = ["hub.lua", "hub.rhai"];
    pub const SCRIPT_FOLDERS: [&str; 6] = ["tools", "restricted", "agents", "teams", "flows", "connectors"];
    const ALSO_LOADED: [&str; 5] = ["lib", "schedule", "evals", "tests", "AGENTS.md"];

    /// What no script may read. Any file named `.env` is such a thing too, wherever it is.
    pub fn secret_paths(&self) -> impl Iterator<Item = PathBuf> {
        [".env", "restricted", Self::STATE].iter().map(|name| self.root.join(name)).chain(self.secret_elsewhere.clone())
    }

    /// What no script may write.
    pub fn fixed_paths(&self) -> impl Iterator<Item = PathBuf> {
        let names = Self::MARKERS.iter().chain(&Self::SCRIPT_FOLDERS).chain(&Self::ALSO_LOADED);
        names.map(|name| self.root.join(name)).chain(self.loaded_elsewhere.clone()).chain(self.secret_paths())
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        // `/proc/self/environ` and `/proc/self/mem` would give away every secret at once.
        path.starts_with("/proc")
            || path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".env"))
            || self.secret_paths().any(|secret| is_within(path, &secret))
    }

    pub fn is_fixed(&self, path: &Path) -> bool {
        self.is_secret(path) || self.fixed_paths().any(|fixed| is_within(path, &fixed))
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
