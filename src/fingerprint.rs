//! The metadata that changes when a file is written or replaced.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

#[derive(Clone, Copy, PartialEq)]
pub struct Fingerprint {
    device: u64,
    inode: u64,
    size: u64,
    ctime_seconds: i64,
    ctime_nanos: i64,
}

impl Fingerprint {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            ctime_seconds: metadata.ctime(),
            ctime_nanos: metadata.ctime_nsec(),
        }
    }

    pub fn ctime_millis(&self) -> i64 {
        self.ctime_seconds * 1000 + self.ctime_nanos / 1_000_000
    }
}
