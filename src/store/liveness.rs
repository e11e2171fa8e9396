//! Files that stay locked for as long as their process lives, so that other processes notice its death at once.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Store;
use crate::clock;
use crate::error::{Context, Result};

/// Creates a file that is already locked when it appears under `name`.
pub(super) fn create_locked(folder: &Path, name: &str) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let temp_file = tempfile::Builder::new().prefix(".").append(true).tempfile_in(folder)?;
    temp_file.as_file().lock()?;
    Ok(temp_file.persist(folder.join(name))?)
}

/// Returns whether the process that locked the file has closed it or died.
pub(super) fn is_abandoned(file: &File) -> bool {
    file.try_lock_shared().is_ok()
}

/// Returns the names in `folder`, except for the temporary files of `create_locked`.
pub(super) fn file_names(folder: &Path) -> Vec<String> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| !name.starts_with('.')).collect()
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

    /// Also removes the files that dead processes left behind.
    fn create_liveness_lock(&self, role: &str) -> Result<LivenessLock> {
        let folder = self.live_folder();
        let name = format!("{role}-{}", clock::random_hex(6));
        for existing in file_names(&folder) {
            if !self.is_alive(&existing) {
                _ = fs::remove_file(folder.join(existing));
            }
        }
        let lock = create_locked(&folder, &name).context(|| format!("cannot write in {}", folder.display()))?;
        Ok(LivenessLock { path: folder.join(&name), name, _lock: lock })
    }

    /// Returns the name under which this process owns leases.
    pub(super) fn lease_owner_name(&self) -> Result<&str> {
        if let Some(lock) = self.lease_owner.get() {
            return Ok(&lock.name);
        }
        let lock = self.create_liveness_lock("holder")?;
        Ok(&self.lease_owner.get_or_init(|| lock).name)
    }

    /// If the file exists but cannot be opened, the process counts as alive, and its lease has to expire.
    pub(super) fn is_alive(&self, name: &str) -> bool {
        match File::open(self.live_folder().join(name)) {
            Ok(file) => !is_abandoned(&file),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    /// Announces that this process resumes waiting runs, until the lock is dropped.
    pub fn register_as_server(&self) -> Result<LivenessLock> {
        self.create_liveness_lock("server")
    }

    pub fn has_server(&self) -> bool {
        file_names(&self.live_folder()).iter().any(|name| name.starts_with("server") && self.is_alive(name))
    }
}
