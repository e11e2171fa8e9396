//! The process that imports the SDK once and forks the workers.

use std::io::{self, BufRead, BufReader, IoSlice, PipeReader, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::{fs, thread};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tempfile::TempDir;

use super::setup::PythonSetup;
use crate::error::{Context, Result};
use crate::process::descendants::Descendants;
use crate::process::log::{MAX_LINE_BYTES, ProgramLog};
use crate::secrets::Mask;

const SCRIPT: &str = include_str!("worker.py");
pub(super) const LOG_NAME: &str = "python";

pub(super) struct ForkServer {
    pub setup: Arc<PythonSetup>,
    /// The server's stdin. If the hub is killed, this closes, and the server then kills its workers and exits.
    control: UnixStream,
    process: parking_lot::Mutex<tokio::process::Child>,
    _temp_folder: TempDir,
}

impl ForkServer {
    /// Returns at once. Requests for workers wait in the socket until the server is ready.
    pub fn start(setup: Arc<PythonSetup>, is_restricted: bool, mask: Mask) -> Result<Self> {
        let temp_folder =
            tempfile::Builder::new().prefix("hubrun-").tempdir().context(|| "cannot make a temporary folder")?;
        let mut command = setup.command(is_restricted, temp_folder.path())?;
        let spawn = || {
            let script = temp_folder.path().join("hubrun_worker.py");
            fs::write(&script, SCRIPT)?;
            let (control, stdin) = UnixStream::pair()?;
            let (output, stdout) = io::pipe()?;
            // Unbuffered, and without writing `__pycache__` into the hub.
            command.args(["-u", "-B"]).arg(script);
            let process = command.stdin(OwnedFd::from(stdin)).stderr(stdout.try_clone()?).stdout(stdout).spawn()?;
            let log = ProgramLog::new(&setup.layout.root, LOG_NAME, mask);
            // A tool may print without end, so this does not share a thread with calls.
            thread::Builder::new().name("python-log".into()).spawn(move || copy_to_log(output, log))?;
            io::Result::Ok((control, process))
        };
        let (control, process) = spawn().context(|| "cannot start Python")?;
        Ok(Self { setup, control, process: process.into(), _temp_folder: temp_folder })
    }

    pub fn is_running(&self) -> bool {
        matches!(self.process.lock().try_wait(), Ok(None))
    }

    /// Asks for a new worker, and returns the socket to it.
    pub fn fork(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        let descriptors = [theirs.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(&self.control, &[IoSlice::new(b"\n")], &mut ancillary, SendFlags::empty())?;
        Ok(ours)
    }
}

impl Drop for ForkServer {
    /// The server would kill only its workers' process groups, and a tool's child may have left its group.
    fn drop(&mut self) {
        if let Some(pid) = self.process.get_mut().id() {
            Descendants::of(pid).kill();
        }
    }
}

fn copy_to_log(output: PipeReader, mut log: ProgramLog) {
    let mut reader = BufReader::new(output);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
        log.append(&line);
        line.clear();
    }
}
