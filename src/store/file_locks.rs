//! Exclusive locks on a user's files, across the hub's processes on this machine.
//!
//! A write replaces the file, so the lock is taken on a separate file in the state folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Store;
use crate::backoff::Backoff;
use crate::error::{Context, Result};
use crate::value;

const MAX_RETRY_DELAY: Duration = Duration::from_millis(20);

pub struct FileLock {
    path: PathBuf,
    _lock: File,
}

impl Drop for FileLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

impl Store {
    pub async fn lock_file(&self, real_path: &Path) -> Result<FileLock> {
        let path_hash = value::digest([real_path.as_os_str().as_encoded_bytes()]);
        let path = self.folder.join(format!("lock-{path_hash}"));
        let mut backoff = Backoff::new(Duration::from_millis(1), MAX_RETRY_DELAY);
        loop {
            if let Some(file) = try_lock(&path).context(|| format!("cannot lock {}", real_path.display()))? {
                return Ok(FileLock { path, _lock: file });
            }
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }
}

fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().create(true).append(true).open(path)?;
    match file.try_lock() {
        // The previous owner may have removed it since it was opened.
        Ok(()) if file.metadata()?.nlink() == 0 => Ok(None),
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
