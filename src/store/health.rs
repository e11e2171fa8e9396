//! Noticing that the state was deleted, or cannot be written.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering;

use super::sql::Statements;
use super::{FILE, Store};
use crate::domain::Layout;
use crate::error::{Context, Error, Result};

impl Store {
    fn identity_now(&self) -> Option<(u64, u64)> {
        fs::metadata(self.folder.join(FILE)).ok().map(|about| (about.dev(), about.ino()))
    }

    pub(super) fn note_identity(&self) {
        self.identity_now().inspect(|identity| _ = self.identity.set(*identity));
    }

    /// A deleted database goes on working for whoever has it open, but nobody else sees it, and it ends with them.
    pub fn detect_state_loss(&self) -> Result<()> {
        if self.identity.get().is_some_and(|first| self.identity_now() != Some(*first)) {
            self.is_lost.store(true, Ordering::Relaxed);
        }
        self.leave_deleted_audit_file();
        self.check_not_lost()
    }

    pub fn check_not_lost(&self) -> Result<()> {
        if !self.is_lost.load(Ordering::Relaxed) {
            return Ok(());
        }
        Err(Error::failed(format!("{}/{FILE} was deleted or replaced while hubrun ran", Layout::STATE_FOLDER))
            .hint("restart hubrun; `hubrun restore FILE` brings back a backup"))
    }

    /// Whether a call could be recorded now.
    pub fn check_health(&self) -> Result<()> {
        const PROBE: [u8; 16 << 10] = [1; _];
        self.detect_state_loss()?;
        self.read(|db| db.query_scalar::<i64>("SELECT folded FROM audit_files LIMIT 1", []))?;
        let written = tempfile::tempfile_in(&self.folder).and_then(|mut file| file.write_all(&PROBE));
        written
            .map_err(|error| error.kind().to_string())
            .map_err(Error::failed)
            .map_err(|error| error.about(format_args!("{} cannot be written", Layout::STATE_FOLDER)))
    }

    /// Makes commands in another version of the hub's folder use this same state.
    pub fn share_with(&self, root: &Path) -> Result<()> {
        let link = root.join(Layout::STATE_FOLDER);
        if link.symlink_metadata().is_err() {
            std::os::unix::fs::symlink(&self.folder, &link).context(|| format!("cannot make {}", link.display()))?;
        }
        if fs::canonicalize(&link).ok() == fs::canonicalize(&self.folder).ok() {
            return Ok(());
        }
        Err(Error::failed(format!("{} is not the state that this process uses", link.display()))
            .hint(format!("commands will not see its tokens or runs: make it a link to {}", self.folder.display())))
    }
}
