//! Files that stay locked for as long as their process lives, so that other processes notice its death at once.
//!
//! A replica on another machine has no file here. Its death shows only when its leases expire.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Store;
use crate::clock;
use crate::error::{Context, Result};

/// With PostgreSQL, the file of a dead process is the only sign of its death, so it stays for longer than any lease.
const DEAD_FILE_RETENTION: Duration = Duration::from_secs(86_400);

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
    pub(super) fn create_liveness_lock(&self, role: &str) -> Result<LivenessLock> {
        let folder = self.live_folder();
        for existing in file_names(&folder) {
            if !self.is_alive(&existing) {
                _ = self.remove_dead_file(&folder.join(existing));
            }
        }
        let name = format!("{role}-{}", clock::random_hex(6));
        let create = || {
            let lock = create_locked(&folder, &name)?;
            // A copy of the folder has the file without its lock, and must not take it for a dead process's.
            fs::write(folder.join(&name), lock.metadata()?.ino().to_string())?;
            io::Result::Ok(lock)
        };
        let lock = create().context(|| format!("cannot write in {}", folder.display()))?;
        Ok(LivenessLock { path: folder.join(&name), name, _lock: lock })
    }

    fn remove_dead_file(&self, path: &Path) -> io::Result<()> {
        let metadata = path.metadata()?;
        if !self.is_shared()
            || metadata.len() == 0 && metadata.modified()?.elapsed().is_ok_and(|age| age > DEAD_FILE_RETENTION)
        {
            return fs::remove_file(path);
        }
        // An empty file is known to be dead, since the time when it was emptied.
        if metadata.len() > 0 { fs::write(path, "") } else { Ok(()) }
    }

    /// Returns the name under which this process owns leases and locks.
    pub fn process_name(&self) -> Result<&str> {
        if let Some(lock) = self.lease_owner.get() {
            return Ok(&lock.name);
        }
        let lock = self.create_liveness_lock("holder")?;
        Ok(&self.lease_owner.get_or_init(|| lock).name)
    }

    /// In doubt, the process counts as alive, and its lease has to expire.
    pub(super) fn is_alive(&self, name: &str) -> bool {
        match File::open(self.live_folder().join(name)) {
            Ok(file) => !is_abandoned(&file) || self.is_shared() && is_copy(file),
            Err(error) => error.kind() != io::ErrorKind::NotFound || self.is_shared(),
        }
    }

    pub(super) fn has_local_server(&self) -> bool {
        file_names(&self.live_folder()).iter().any(|name| name.starts_with("server") && self.is_alive(name))
    }
}

fn is_copy(file: File) -> bool {
    let inode = file.metadata().map_or(0, |metadata| metadata.ino());
    io::read_to_string(file).is_ok_and(|original| !original.is_empty() && original != inode.to_string())
}
