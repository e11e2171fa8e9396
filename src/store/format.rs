//! The version of the stored format, which both databases and their backups share.

use crate::error::{Error, Result};

pub const VERSION: usize = 2;

/// Fails if `version` is from a newer hubrun.
pub fn check_readable(version: usize) -> Result<usize> {
    if version > VERSION {
        return Err(Error::invalid(format!("the hub's database has format {version}, from a newer hubrun"))
            .hint(format!("this one reads up to format {VERSION}; upgrade it")));
    }
    Ok(version)
}
