//! The rule for a name that is given a grant, a token or a link.

use crate::domain::Principal;
use crate::error::{Error, Result};

const MAX_NAME_BYTES: usize = 200;

pub(super) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.trim() != name || name.contains(char::is_control) {
        return Err(Error::invalid(format!("{name:?} cannot be a name"))
            .hint(format!("use up to {MAX_NAME_BYTES} characters, with no space at either end")));
    }
    if Principal::resembling(name) == Principal::Anonymous {
        return Err(Error::invalid(
            "`anonymous` is the name of clients that have no token, and cannot have permissions",
        ));
    }
    Ok(())
}
