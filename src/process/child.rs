//! Child programs: a clean environment, drained pipes, and no process left behind.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::secrets::Mask;
use crate::value::{self, Value, json};

/// How long a pipe is still read after the program exits. A process that it left running may keep the pipe open.
const PIPE_DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
const READ_CHUNK_BYTES: usize = 16 << 10;
const MAX_TAIL_BYTES: usize = 4000;
/// A child inherits these environment variables, and those that start with `LC_`.
const INHERITED_VARIABLES: [&str; 9] =
    ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR", "SSH_AUTH_SOCK"];

fn is_inherited(variable: &str) -> bool {
    variable.starts_with("LC_") || INHERITED_VARIABLES.contains(&variable)
}

/// Returns a command that has only the inherited variables, pipes all three streams, and leads a new process group.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let inherited = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited));
    let mut command = Command::new(program);
    command.env_clear().envs(inherited);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.process_group(0);
    command
}

/// Activates a Python virtual environment for the command, given its interpreter.
pub fn activate_venv(command: &mut Command, interpreter: &Path) {
    let Some(programs) = interpreter.parent() else { return };
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let folders = [programs.to_owned()].into_iter().chain(std::env::split_paths(&inherited));
    command.env("PATH", std::env::join_paths(folders).unwrap_or_else(|_| inherited.clone()));
    command.env("VIRTUAL_ENV", programs.parent().unwrap_or(programs));
}

/// Returns where a program is on `PATH`.
pub fn find_on_path(program: &str) -> Option<PathBuf> {
    let search_path = std::env::var_os("PATH")?;
    std::env::split_paths(&search_path).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// A running program and the processes that it starts. Dropping it kills their process group.
pub struct ProcessTree {
    pub child: Child,
    group: Option<Pid>,
    #[cfg(target_os = "linux")]
    _kill_on_death: Option<super::owner_death::KillOnClose>,
}

impl ProcessTree {
    pub fn new(child: Child) -> Self {
        let group = child.id().and_then(|id| Pid::from_raw(id as i32));
        Self {
            child,
            group,
            // This fails if the program has already ended, or if no more files can be opened.
            #[cfg(target_os = "linux")]
            _kill_on_death: group.and_then(|group| super::owner_death::KillOnClose::new(group).ok()),
        }
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            _ = kill_process_group(group, signal);
        }
    }

    /// Writes `input` to the program, and captures up to `max_bytes` of each of its outputs until it exits.
    pub async fn communicate(mut self, input: &[u8], max_bytes: usize) -> io::Result<ProcessOutput> {
        let stdin_pipe = self.child.stdin.take();
        let stdout_pipe = self.child.stdout.take();
        let stderr_pipe = self.child.stderr.take();
        let mut stdout = BoundedBuffer::new(max_bytes);
        let mut stderr = BoundedBuffer::new(max_bytes);
        let status = {
            let write_input = async {
                // A program need not read its input, so a closed pipe is not an error.
                if let Some(mut stdin) = stdin_pipe {
                    _ = stdin.write_all(input).await;
                }
            };
            let mut pipes =
                pin!(async { tokio::join!(write_input, stdout.drain(stdout_pipe), stderr.drain(stderr_pipe)) });
            tokio::select! {
                _ = &mut pipes => self.child.wait().await?,
                status = self.child.wait() => {
                    _ = tokio::time::timeout(PIPE_DRAIN_TIMEOUT, pipes).await;
                    status?
                }
            }
        };
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
        Ok(ProcessOutput { code, stdout: stdout.into_bytes(), stderr: stderr.into_bytes() })
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

#[derive(Default)]
pub struct ProcessOutput {
    /// The exit status, or 128 plus the signal that ended the program.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl ProcessOutput {
    pub fn into_value(self) -> Value {
        json!({ "code": self.code, "stdout": value::from_bytes(self.stdout), "stderr": value::from_bytes(self.stderr) })
    }

    /// Like `into_value`, but replaces invalid UTF-8 with U+FFFD.
    pub fn into_text_value(self) -> Value {
        let text = String::from_utf8_lossy;
        json!({ "code": self.code, "stdout": text(&self.stdout), "stderr": text(&self.stderr) })
    }

    /// Returns the end of stderr, or of stdout if stderr is blank, to append to a message about the program's failure.
    pub fn output_tail(&self, mask: &Mask) -> String {
        let output = if self.stderr.trim_ascii().is_empty() { &self.stdout } else { &self.stderr };
        let text = String::from_utf8_lossy(output);
        let masked = mask.text(text.trim());
        if masked.is_empty() {
            return String::new();
        }
        let start = masked.ceil_char_boundary(masked.len().saturating_sub(MAX_TAIL_BYTES));
        if start == 0 { format!(": {masked}") } else { format!(": …{}", &masked[start..]) }
    }
}

/// Stores the first bytes from a pipe, and only counts the rest.
struct BoundedBuffer {
    bytes: Vec<u8>,
    max_bytes: usize,
    discarded_bytes: usize,
}

impl BoundedBuffer {
    fn new(max_bytes: usize) -> Self {
        Self { bytes: Vec::new(), max_bytes, discarded_bytes: 0 }
    }

    async fn drain(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut chunk = vec![0; READ_CHUNK_BYTES];
        while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
            let accepted = length.min(self.max_bytes - self.bytes.len());
            self.bytes.extend_from_slice(&chunk[..accepted]);
            self.discarded_bytes += length - accepted;
        }
    }

    fn into_bytes(mut self) -> Vec<u8> {
        if self.discarded_bytes == 0 {
            return self.bytes;
        }
        // A partial last character is removed, so that truncated text is still valid UTF-8.
        if let Err(error) = str::from_utf8(&self.bytes)
            && error.error_len().is_none()
        {
            self.bytes.truncate(error.valid_up_to());
        }
        self.bytes.extend(format!("\n[cut: {} more bytes]", self.discarded_bytes).bytes());
        self.bytes
    }
}
