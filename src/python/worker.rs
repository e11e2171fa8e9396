//! A process that has loaded one file, and serves one request at a time.

use std::io::{self, BufRead, Write};
use std::os::unix::net;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::fork_server::{ForkServer, LOG_NAME};
use super::protocol::{ModuleSources, Request, Response, ToolDescription};
use crate::domain::Limits;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::process::descendants::Descendants;
use crate::process::log::ProgramLog;
use crate::value::{self, HumanDuration};

/// How long the SDK may take to import, and then how long a file may.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Worker {
    /// It is weak, so that an idle worker does not keep an old server running.
    pub server: Weak<ForkServer>,
    /// The worker exits when this closes.
    socket: BufReader<UnixStream>,
    process: WorkerProcess,
}

/// A busy worker does not notice that its socket has closed, so it is killed when this is dropped.
struct WorkerProcess {
    pid: u32,
    is_busy: bool,
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        if self.is_busy {
            Descendants::of(self.pid).kill();
        }
    }
}

impl Worker {
    /// Forks a worker and has it load a file. This blocks, since loading must not depend on an async runtime's
    /// threads, which may themselves be waiting for the loader.
    pub fn start(server: &Arc<ForkServer>, sources: &ModuleSources) -> Result<(Self, Vec<ToolDescription>)> {
        let socket = server.fork().map_err(|_| ended_error())?;
        let mut reader = io::BufReader::new(&socket);
        let pid = read_line(&mut reader, "starting Python")?.trim().parse().context(|| "Python did not start")?;
        let mut process = WorkerProcess { pid, is_busy: true };
        (&socket).write_all(&Request::Load(sources).to_line()?).map_err(|_| ended_error())?;
        let line = read_line(&mut reader, "importing the file");
        process.is_busy = line.as_ref().is_err_and(|error| error.kind() == ErrorKind::Timeout);
        let tools = match Response::parse(line?.as_bytes())? {
            Response::Failure(failure) => return Err(failure.into_error(&server.setup)),
            Response::Value(tools) => value::decode(tools)?,
            Response::Content(_) => Vec::new(),
        };
        let socket = socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket));
        let socket = BufReader::new(socket.context(|| "cannot connect to Python")?);
        Ok((Self { server: Arc::downgrade(server), socket, process }, tools))
    }

    /// Fails if the worker has ended, in which case it did not get the request.
    pub async fn send(&mut self, line: &[u8]) -> Result<()> {
        self.process.is_busy = true;
        let result = self.socket.get_mut().write_all(line).await;
        self.process.is_busy = result.is_ok();
        result.map_err(|_| ended_error())
    }

    /// Returns `None` if the worker ended before it had read the request. After that or an error, it cannot be used again.
    pub async fn receive(&mut self, limits: &Limits) -> Result<Option<Response>> {
        // JSON's escapes make the line longer than the result. The gate applies the exact limit.
        let max_bytes = limits.result.0.saturating_mul(6).saturating_add(1 << 20);
        let mut line = Vec::new();
        let read = (&mut self.socket).take(max_bytes as u64).read_until(b'\n', &mut line).await;
        if line.len() == max_bytes {
            return Err(limits.too_large("the result"));
        }
        self.process.is_busy = false;
        match read {
            // A socket that is closed with unread data resets its peer.
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => Ok(None),
            _ if line.ends_with(b"\n") => Response::parse(&line).map(Some),
            _ => Err(ended_error()),
        }
    }
}

fn read_line(reader: &mut io::BufReader<&net::UnixStream>, action: &str) -> Result<String> {
    let mut line = String::new();
    match reader.get_ref().set_read_timeout(Some(IMPORT_TIMEOUT)).and_then(|()| reader.read_line(&mut line)) {
        Ok(_) if line.ends_with('\n') => Ok(line),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            let message = format!("{action} took more than {}", HumanDuration(IMPORT_TIMEOUT));
            Err(Error::new(ErrorKind::Timeout, message).hint("move slow work from the top of the file into its tools"))
        }
        _ => Err(ended_error()),
    }
}

pub(super) fn ended_error() -> Error {
    Error::failed("the Python process ended unexpectedly")
        .hint(format!("what it printed is in {}", ProgramLog::path(LOG_NAME).display()))
}
