//! Whether the database can be used.

use super::Store;
use crate::error::Result;

impl Store {
    /// Fails if a call is known not to be recordable. It does no I/O.
    pub fn check_available(&self) -> Result<()> {
        self.sqlite.check_not_lost()
    }

    pub fn detect_state_loss(&self) -> Result<()> {
        self.sqlite.detect_state_loss()
    }

    /// Checks that a call could be recorded now.
    pub fn check_health(&self) -> Result<()> {
        self.sqlite.check_health()
    }

    /// Checks that the database is intact, and that the key is the one that its secrets were stored with.
    pub fn check_integrity(&self) -> Result<()> {
        self.sqlite.check_integrity()?;
        self.read(|db| self.check_key(db)).map(drop)
    }
}
