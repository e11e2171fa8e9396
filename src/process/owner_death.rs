//! Ends a process group when this process dies, even by SIGKILL, so that no program overlaps its step's next attempt.
//!
//! Linux can send any signal to a group when a pipe's other end is closed. This process keeps both ends, and arms
//! both, since it is not known which is closed first. Unlike `PR_SET_PDEATHSIG`, this reaches the program's own
//! children, and does not depend on the thread that started it.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::process::Pid;

/// The libc crate does not have this for every target.
const F_SETSIG: libc::c_int = 10;

/// The group is killed when this is dropped, or when the process ends without dropping it.
pub struct KillOnClose {
    _pipe: [OwnedFd; 2],
}

impl KillOnClose {
    pub fn new(group: Pid) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let pipe = [OwnedFd::from(reader), OwnedFd::from(writer)];
        for end in &pipe {
            set(end, libc::F_SETOWN, -group.as_raw_nonzero().get())?;
            set(end, F_SETSIG, libc::SIGKILL)?;
            set(end, libc::F_SETFL, libc::O_ASYNC)?;
        }
        Ok(Self { _pipe: pipe })
    }
}

#[allow(unsafe_code)]
fn set(file: &OwnedFd, command: libc::c_int, argument: libc::c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open, and these commands take an integer and touch no memory.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
