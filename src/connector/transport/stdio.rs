//! A server that is a program: a message is a line on its stdin or stdout, and its stderr goes to a log.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{ClientTransport, SendOptions};
use crate::connector::errors::{RequestError, connection_closed};
use crate::connector::inbox::Inbox;
use crate::connector::message::{self, ID_SEARCH_BYTES, MAX_MESSAGE_SIZE};
use crate::connector::server::UpstreamServer;
use crate::domain::Transport;
use crate::error::{Context, Error, Result};
use crate::process::child::{self, ProcessTree};
use crate::process::log::{MAX_LINE_BYTES, ProgramLog};
use crate::value::Value;

const MAX_QUEUED_LINES: usize = 256;
const READ_BUFFER_BYTES: usize = 64 << 10;
/// How long the process has to exit after its stdin closes, and again after SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_millis(300);

pub(in crate::connector) struct StdioTransport {
    /// Taking this closes the program's stdin, once the queued lines are written.
    stdin: parking_lot::Mutex<Option<mpsc::Sender<Vec<u8>>>>,
    process: Mutex<Option<ServerProcess>>,
}

struct ServerProcess {
    tree: ProcessTree,
    stdout: BufReader<ChildStdout>,
    log_task: JoinHandle<ProgramLog>,
}

impl StdioTransport {
    pub fn start(server: &UpstreamServer) -> Result<Self> {
        let root = server.connectors.root.lock().clone();
        let Transport::Stdio { command, args, env, cwd } = &server.transport else {
            return Err(Error::failed("the connector is not a program"));
        };
        let folder = root.join(cwd);
        let program: PathBuf = if command.contains('/') { folder.join(command) } else { command.into() };
        let spawned = child::command(program).args(args).envs(env).current_dir(&folder).spawn();
        let child = spawned.context(|| format!("cannot start `{command}` in {}", folder.display()))?;
        let mut tree = ProcessTree::new(child);

        let no_pipes = || Error::failed("cannot open the program's stdin and stdout");
        let stdin = tree.child.stdin.take().ok_or_else(no_pipes)?;
        let stdout = BufReader::with_capacity(READ_BUFFER_BYTES, tree.child.stdout.take().ok_or_else(no_pipes)?);
        let stderr = tree.child.stderr.take().ok_or_else(no_pipes)?;

        let (sender, lines) = mpsc::channel(MAX_QUEUED_LINES);
        tokio::spawn(write_lines(stdin, lines));
        let log_task = tokio::spawn(log_stderr(stderr, ProgramLog::new(&root, &server.name, server.mask())));
        Ok(Self { stdin: Some(sender).into(), process: Mutex::new(Some(ServerProcess { tree, stdout, log_task })) })
    }
}

#[async_trait]
impl ClientTransport for StdioTransport {
    async fn send(&self, message: &Value, _: SendOptions<'_>, _: &Inbox) -> Result<(), RequestError> {
        let closed = || RequestError::NotDelivered(connection_closed());
        let stdin = self.stdin.lock().clone().ok_or_else(closed)?;
        let mut line = serde_json::to_vec(message).unwrap_or_default();
        line.push(b'\n');
        stdin.send(line).await.map_err(|_| closed())
    }

    async fn receive(&self, inbox: &Inbox) {
        let mut process = self.process.lock().await;
        let Some(ServerProcess { tree, stdout, .. }) = &mut *process else { return };
        // A process that the server started may keep stdout open after the server has exited.
        let exited = async {
            _ = tree.child.wait().await;
            sleep(EXIT_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            _ = read_lines(stdout, inbox) => {}
            () = exited => {}
        }
    }

    /// Stops the process and its descendants.
    async fn close(&self) -> Error {
        self.stdin.lock().take();
        let Some(ServerProcess { mut tree, log_task, stdout: _stdout }) = self.process.lock().await.take() else {
            return connection_closed();
        };
        let status = timeout(EXIT_TIMEOUT, tree.child.wait()).await;
        tree.signal(Signal::TERM);
        _ = timeout(EXIT_TIMEOUT, tree.child.wait()).await;
        drop(tree);

        let mut message = "the program ended".to_owned();
        if let Ok(Ok(status)) = status {
            message += &*format!(" with {status}");
        }
        if let Ok(Ok(log)) = timeout(EXIT_TIMEOUT, log_task).await {
            message += &*log.quote_last_line();
        }
        Error::failed(message)
    }
}

/// Lines that are queued together share one write.
async fn write_lines(mut stdin: ChildStdin, mut queue: mpsc::Receiver<Vec<u8>>) -> std::io::Result<()> {
    let mut lines = Vec::new();
    while queue.recv_many(&mut lines, MAX_QUEUED_LINES).await > 0 {
        stdin.write_all(&lines.concat()).await?;
        lines.clear();
    }
    Ok(())
}

async fn read_lines(stdout: &mut BufReader<ChildStdout>, inbox: &Inbox) -> std::io::Result<()> {
    let limit = MAX_MESSAGE_SIZE.0;
    loop {
        let mut line = Vec::new();
        let mut is_too_large = false;
        while !line.ends_with(b"\n") {
            if stdout.take(limit as u64).read_until(b'\n', &mut line).await? == 0 {
                return Ok(());
            }
            if line.len() >= limit {
                is_too_large = true;
                line.drain(ID_SEARCH_BYTES..line.len() - ID_SEARCH_BYTES);
            }
        }
        if is_too_large {
            inbox.receive_unreadable(&line, message::too_large());
        } else {
            inbox.receive(&line, None);
        }
    }
}

/// Copies `stderr` to the log until it closes.
async fn log_stderr(stderr: ChildStderr, mut log: ProgramLog) -> ProgramLog {
    let mut reader = BufReader::new(stderr);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await {
        log.append(&line);
        line.clear();
    }
    log
}
