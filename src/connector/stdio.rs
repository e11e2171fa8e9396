//! A stdio server's process tree, and the log of its stderr.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::transport::async_rw::AsyncRwTransport;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::MAX_MESSAGE_BYTES;
use super::server::UpstreamServer;
use crate::domain::{Layout, Transport};
use crate::error::{Context, Error, Result};
use crate::process::child::{self, ProcessTree};
use crate::secrets::Mask;
use crate::value;

/// Past this size the log is rotated to `<name>.log.1`, which replaces the previous one.
const MAX_LOG_BYTES: u64 = 1 << 20;
const MAX_LOG_LINE_BYTES: u64 = 64 << 10;
/// How much of the last line of stderr an error quotes.
const MAX_QUOTED_LINE_LENGTH: usize = 300;
/// How long the process has to exit after its stdin closes, and again after SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_millis(300);

pub(super) type StdioTransport = AsyncRwTransport<RoleClient, ChildStdout, ChildStdin>;

pub(super) struct ServerProcess {
    tree: ProcessTree,
    /// The task returns the last line of stderr.
    log_task: JoinHandle<String>,
    /// The path is relative to the hub's folder.
    log_path: PathBuf,
}

impl ServerProcess {
    pub fn start(server: &UpstreamServer) -> Result<(Self, StdioTransport)> {
        let root = server.connectors.root.lock().clone();
        let Transport::Stdio { command, args, env, cwd } = &server.transport else {
            return Err(Error::failed("the connector is not a program"));
        };
        let folder = root.join(cwd);
        let program = if command.contains('/') { folder.join(command) } else { command.into() };
        let spawned = child::command(program).args(args).envs(env).current_dir(&folder).spawn();
        let child = spawned.context(|| format!("cannot start `{command}` in {}", folder.display()))?;
        let mut tree = ProcessTree::new(child);

        let no_pipes = || Error::failed("cannot open the program's stdin and stdout");
        let stdin = tree.child.stdin.take().ok_or_else(no_pipes)?;
        let stdout = tree.child.stdout.take().ok_or_else(no_pipes)?;
        let stderr = tree.child.stderr.take().ok_or_else(no_pipes)?;

        let log_path = Path::new(Layout::STATE_FOLDER).join("logs").join(format!("{}.log", server.name));
        let log_task = tokio::spawn(log_stderr(stderr, root.join(&log_path), server.mask()));
        let transport = AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MAX_MESSAGE_BYTES);
        Ok((Self { tree, log_task, log_path }, transport))
    }

    pub async fn exited(&mut self) {
        _ = self.tree.child.wait().await;
    }

    /// Stops the process and its descendants, and returns an error that describes how it ended.
    pub async fn stop(mut self) -> Error {
        let status = timeout(EXIT_TIMEOUT, self.tree.child.wait()).await;
        self.tree.signal(Signal::TERM);
        _ = timeout(EXIT_TIMEOUT, self.tree.child.wait()).await;
        drop(self.tree);

        let mut message = "the program ended".to_owned();
        if let Ok(Ok(status)) = status {
            message += &*format!(" with {status}");
        }
        if let Ok(Ok(last_line)) = timeout(EXIT_TIMEOUT, self.log_task).await
            && !last_line.is_empty()
        {
            message += &*format!(", saying \"{last_line}\" (more in {})", self.log_path.display());
        }
        Error::failed(message)
    }
}

/// Copies `stderr` to the log until it closes, and returns its last line that is not blank.
async fn log_stderr(stderr: ChildStderr, path: PathBuf, mask: Mask) -> String {
    let mut reader = BufReader::new(stderr);
    let mut line = Vec::new();
    let mut last_line = String::new();
    while let Ok(1..) = (&mut reader).take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line).await {
        let text = mask.text(&String::from_utf8_lossy(&line)).into_owned();
        // A log that cannot be written must not stop the server.
        _ = append_to_log(&path, &text);
        if !text.trim().is_empty() {
            last_line = value::truncate(text.trim(), MAX_QUOTED_LINE_LENGTH).into_owned();
        }
        line.clear();
    }
    last_line
}

fn append_to_log(path: &Path, text: &str) -> std::io::Result<()> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.len() > MAX_LOG_BYTES => fs::rename(path, path.with_extension("log.1"))?,
        Ok(_) => {}
        Err(_) => fs::create_dir_all(path.parent().unwrap_or(path))?,
    }
    File::options().create(true).append(true).open(path)?.write_all(text.as_bytes())
}
