//! A server that is a program: its process tree, and the log of its stderr.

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

use super::LARGEST_MESSAGE;
use super::link::Server;
use crate::domain::{Layout, Transport};
use crate::error::{Context, Error, Result};
use crate::process::child::{self, ProcessTree};
use crate::secrets::Mask;
use crate::value;

/// The log moves to `<name>.log.1` at this size, and the one before it is dropped.
const LOG_BYTES: u64 = 1 << 20;
const LONGEST_LINE: u64 = 64 << 10;
/// How long it has to end after its input closes, and again after SIGTERM.
const ENDING: Duration = Duration::from_millis(300);

pub(super) struct Program {
    tree: ProcessTree,
    /// Gives the last line of its stderr.
    logging: JoinHandle<String>,
    log: PathBuf,
}

impl Program {
    pub fn start(server: &Server) -> Result<(Self, AsyncRwTransport<RoleClient, ChildStdout, ChildStdin>)> {
        let (Transport::Stdio { command, args, env, cwd }, root) = (&server.transport, server.all.root.lock().clone())
        else {
            return Err(Error::failed("the connector is not a program"));
        };
        let folder = root.join(cwd);
        let mut program = child::command(if command.contains('/') { folder.join(command) } else { command.into() });
        let started = program.args(args).envs(env).current_dir(&folder).spawn();
        let mut tree =
            ProcessTree::new(started.context(|| format!("cannot start `{command}` in {}", folder.display()))?);
        let pipes = tree.child.stdin.take().zip(tree.child.stdout.take()).zip(tree.child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.ok_or_else(|| Error::failed("the program has no pipes"))?;
        let log = Path::new(Layout::STATE_FOLDER).join("logs").join(format!("{}.log", server.name));
        let logging = tokio::spawn(keep_log(stderr, root.join(&log), server.all.mask(&server.transport)));
        Ok((
            Self { tree, logging, log },
            AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(LARGEST_MESSAGE),
        ))
    }

    pub async fn exited(&mut self) {
        _ = self.tree.child.wait().await;
    }

    /// Ends it and all that it started, and says how it went.
    pub async fn end(mut self) -> Error {
        let status = timeout(ENDING, self.tree.child.wait()).await.ok().and_then(Result::ok);
        self.tree.signal(Signal::TERM);
        _ = timeout(ENDING, self.tree.child.wait()).await;
        drop(self.tree);
        let last_line = timeout(ENDING, self.logging).await.ok().and_then(Result::ok).unwrap_or_default();
        let said = if last_line.is_empty() {
            String::new()
        } else {
            format!(", saying \"{last_line}\" (more in {})", self.log.display())
        };
        Error::failed(format!(
            "the program ended{}{said}",
            status.map(|status| format!(" with {status}")).unwrap_or_default()
        ))
    }
}

async fn keep_log(stderr: ChildStderr, path: PathBuf, mask: Mask) -> String {
    let (mut lines, mut line, mut last) = (BufReader::new(stderr), Vec::new(), String::new());
    while let Ok(1..) = (&mut lines).take(LONGEST_LINE).read_until(b'\n', &mut line).await {
        let text = mask.text(&String::from_utf8_lossy(&line)).into_owned();
        // A log that cannot be written must not stop the server.
        _ = append(&path, &text);
        if !text.trim().is_empty() {
            last = value::truncate(text.trim(), 300).into_owned();
        }
        line.clear();
    }
    last
}

fn append(path: &Path, text: &str) -> std::io::Result<()> {
    match fs::metadata(path) {
        Ok(about) if about.len() > LOG_BYTES => fs::rename(path, path.with_extension("log.1"))?,
        Ok(_) => {}
        Err(_) => fs::create_dir_all(path.parent().unwrap_or(path))?,
    }
    File::options().create(true).append(true).open(path)?.write_all(text.as_bytes())
}
