//! Turns at a user's file, among all the hub's processes. A write replaces the file, so the lock is another file.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Store;
use crate::backoff::Backoff;
use crate::error::{Context, Result};
use crate::value;

const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub struct FileLock {
    path: PathBuf,
    _locked: File,
}

impl Drop for FileLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

impl Store {
    pub async fn lock_file(&self, real: &Path) -> Result<FileLock> {
        let path = self.folder.join(format!("lock-{}", value::digest([real.as_os_str().as_encoded_bytes()])));
        let mut backoff = Backoff::new(Duration::from_millis(1), LONGEST_PAUSE);
        loop {
            if let Some(file) = try_lock(&path).context(|| format!("cannot lock {}", real.display()))? {
                return Ok(FileLock { path, _locked: file });
            }
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }
}

fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().create(true).append(true).open(path)?;
    match file.try_lock() {
        // The last holder may have removed it since it was opened.
        Ok(()) => Ok((file.metadata()?.nlink() > 0).then_some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
