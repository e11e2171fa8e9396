//! Child programs: a clean environment, drained pipes, and no process left behind.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::secrets::Mask;
use crate::value::{self, Value, json};

/// How long a pipe may stay open after the program ended, held by something that it left running.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

fn is_everyday(name: &str) -> bool {
    name.starts_with("LC_")
        || matches!(
            name,
            "PATH" | "HOME" | "USER" | "LOGNAME" | "LANG" | "LANGUAGE" | "TZ" | "TMPDIR" | "SSH_AUTH_SOCK"
        )
}

/// A command that inherits only the everyday variables, has all three pipes, and leads its own process group.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_everyday)));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    command
}

/// Where a program is on `PATH`.
pub fn find(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// A running program and all that it starts. Dropping it ends them.
pub struct ProcessTree {
    pub child: Child,
    group: Option<Pid>,
}

impl ProcessTree {
    pub fn new(child: Child) -> Self {
        let group = child.id().and_then(|id| Pid::from_raw(id as i32));
        Self { child, group }
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            _ = kill_process_group(group, signal);
        }
    }

    /// Feeds the program, and gathers up to `limit` bytes from each of its pipes until it ends.
    pub async fn finish(mut self, input: &[u8], limit: usize) -> io::Result<ProcessOutput> {
        let (stdin, stdout, stderr) = (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take());
        let (mut out, mut err) = (Gathered::new(limit), Gathered::new(limit));
        let status = {
            let feed = async {
                // A program need not read its input, so a closed pipe is no fault.
                if let Some(mut stdin) = stdin {
                    _ = stdin.write_all(input).await;
                }
            };
            let mut pipes = std::pin::pin!(async { tokio::join!(feed, out.drain(stdout), err.drain(stderr)) });
            tokio::select! {
                _ = &mut pipes => self.child.wait().await?,
                status = self.child.wait() => {
                    _ = tokio::time::timeout(LAST_OUTPUT, pipes).await;
                    status?
                }
            }
        };
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
        Ok(ProcessOutput { code, stdout: out.into_bytes(), stderr: err.into_bytes() })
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

    /// As `into_value`, with U+FFFD for what is not UTF-8.
    pub fn into_text_value(self) -> Value {
        let text = String::from_utf8_lossy;
        json!({ "code": self.code, "stdout": text(&self.stdout), "stderr": text(&self.stderr) })
    }

    /// The end of what the program said, to follow a message about its failure.
    pub fn output_tail(&self, mask: &Mask) -> String {
        const LONGEST: usize = 4000;
        let said =
            String::from_utf8_lossy(if self.stderr.trim_ascii().is_empty() { &self.stdout } else { &self.stderr });
        let said = mask.text(said.trim());
        match said.ceil_char_boundary(said.len().saturating_sub(LONGEST)) {
            _ if said.is_empty() => String::new(),
            0 => format!(": {said}"),
            start => format!(": …{}", &said[start..]),
        }
    }
}

struct Gathered {
    kept: Vec<u8>,
    limit: usize,
    dropped: usize,
}

impl Gathered {
    fn new(limit: usize) -> Self {
        Self { kept: Vec::new(), limit, dropped: 0 }
    }

    async fn drain(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut buffer = vec![0; 16 << 10];
        while let Ok(read @ 1..) = pipe.read(&mut buffer).await {
            let room = read.min(self.limit - self.kept.len());
            self.kept.extend_from_slice(&buffer[..room]);
            self.dropped += read - room;
        }
    }

    fn into_bytes(mut self) -> Vec<u8> {
        if self.dropped > 0 {
            // Text that is cut in the middle of a character stays text.
            let torn = str::from_utf8(&self.kept).err().filter(|error| error.error_len().is_none());
            self.kept.truncate(torn.map_or(self.kept.len(), |error| error.valid_up_to()));
            self.kept.extend(format!("\n[cut: {} more bytes]", self.dropped).bytes());
        }
        self.kept
    }
}
