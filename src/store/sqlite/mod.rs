//! SQLite, the default database.

mod driver;

use std::time::Duration;

/// How long a statement waits for another connection's lock.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
