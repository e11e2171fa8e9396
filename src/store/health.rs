//! Health checks: whether the database was deleted, or cannot be written.

use std::io::{self, Write};
use std::sync::atomic::Ordering;

use super::Store;
use crate::domain::Layout;
use crate::error::{Error, Result};

impl Store {
    /// Fails if the database was deleted or replaced. A deleted database still works for the processes that have it
    /// open, but no other process sees it, and it is gone when they exit.
    pub fn detect_state_loss(&self) -> Result<()> {
        if let Some(original) = self.database_id.get()
            && self.current_database_id() != Some(*original)
        {
            self.is_lost.store(true, Ordering::Relaxed);
        }
        self.close_audit_file_if_deleted();
        self.check_not_lost()
    }

    /// Checks that a call could be recorded now.
    pub fn check_health(&self) -> Result<()> {
        self.detect_state_loss()?;
        self.read(|db| db.query_scalar::<i64>("SELECT folded FROM audit_files LIMIT 1", ()))?;
        self.write_probe_file().map_err(|error| {
            Error::failed(error.kind().to_string()).about(format_args!("{} cannot be written", Layout::STATE_FOLDER))
        })
    }

    fn write_probe_file(&self) -> io::Result<()> {
        const PROBE: [u8; 16 << 10] = [1; _];
        tempfile::tempfile_in(&self.folder)?.write_all(&PROBE)
    }
}
