//! The exit status of the process. `hubrun --help` lists the values.

use crate::error::{Error, ErrorKind};

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Refused = 3,
    Waiting = 4,
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Invalid => Self::Usage,
            ErrorKind::Denied => Self::Refused,
            ErrorKind::Held => Self::Waiting,
            ErrorKind::Failed | ErrorKind::Timeout | ErrorKind::Cancelled | ErrorKind::Unknown => Self::Failed,
        }
    }
}
