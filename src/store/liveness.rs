//! Files that stay locked for as long as their process lives, so that its death shows at once.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Store;
use crate::clock;
use crate::error::{Context, Result};

/// Makes a file that is locked from the moment that it can be seen under `name`.
pub(super) fn create_locked(folder: &Path, name: &str) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let draft = tempfile::Builder::new().prefix(".").append(true).tempfile_in(folder)?;
    draft.as_file().lock()?;
    Ok(draft.persist(folder.join(name))?)
}

pub(super) fn is_abandoned(file: &File) -> bool {
    file.try_lock_shared().is_ok()
}

/// The names in `folder`, less the drafts of `create_locked`.
pub(super) fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| !name.starts_with('.')).collect()
}

/// Shows other processes that this one is alive, until it is dropped.
pub struct LivenessLock {
    name: String,
    path: PathBuf,
    _lock: File,
}

impl Drop for LivenessLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

impl Store {
    fn live_folder(&self) -> PathBuf {
        self.folder.join("live")
    }

    fn appear(&self, role: &str) -> Result<LivenessLock> {
        let (folder, name) = (self.live_folder(), format!("{role}-{}", clock::random_hex(6)));
        for dead in names_in(&folder).iter().filter(|name| !self.is_alive(name)) {
            _ = fs::remove_file(folder.join(dead));
        }
        let lock = create_locked(&folder, &name).context(|| format!("cannot write in {}", folder.display()))?;
        Ok(LivenessLock { path: folder.join(&name), name, _lock: lock })
    }

    /// The name under which this process holds runs.
    pub(super) fn lease_owner_name(&self) -> Result<&str> {
        if let Some(presence) = self.lease_owner.get() {
            return Ok(&presence.name);
        }
        let presence = self.appear("holder")?;
        Ok(&self.lease_owner.get_or_init(|| presence).name)
    }

    /// If the file cannot be looked at, the process counts as alive and its lease decides.
    pub(super) fn is_alive(&self, name: &str) -> bool {
        File::open(self.live_folder().join(name))
            .map_or_else(|error| error.kind() != io::ErrorKind::NotFound, |file| !is_abandoned(&file))
    }

    /// Says that this process carries waiting runs on.
    pub fn register_as_server(&self) -> Result<LivenessLock> {
        self.appear("server")
    }

    pub fn has_server(&self) -> bool {
        names_in(&self.live_folder()).iter().any(|name| name.starts_with("server") && self.is_alive(name))
    }
}
