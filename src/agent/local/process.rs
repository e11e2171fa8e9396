//! Runs an installed coding agent, such as Claude Code or Codex, as a child process that writes lines of JSON.

use std::path::Path;

use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};

use crate::agent::failure::{Cause, Failure};
use crate::agent::images;
use crate::agent::session::AgentSession;
use crate::domain::Role;
use crate::error::{Context, Error, Result};
use crate::process::child::{self, ProcessTree};
use crate::value::{self, Value, json};

/// The variables that any program needs to reach its provider from behind a proxy.
const COMMON_ENV_PREFIXES: [&str; 6] =
    ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_", "NODE_EXTRA_CA_CERTS", "XDG_"];
const LOOPBACK_HOSTS: &str = "localhost,127.0.0.1,::1";

/// Builds a command that runs in `folder`. Beyond the variables that every child inherits, it gets only those whose
/// names begin with one of `env_prefixes` or [`COMMON_ENV_PREFIXES`].
pub fn command(session: &AgentSession, program: &str, env_prefixes: &[String], folder: &Path) -> Command {
    let environment = session.call.context.hub.environment();
    let mut command = child::command(program);
    let process_variables = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in environment.unrestricted.keys().cloned().chain(process_variables) {
        let uppercase = name.to_uppercase();
        let mut prefixes = env_prefixes.iter().map(String::as_str).chain(COMMON_ENV_PREFIXES);
        if prefixes.any(|prefix| uppercase.starts_with(prefix))
            && let Some(value) = environment.get(&name, false)
        {
            command.env(name, value);
        }
    }
    let no_proxy = match environment.setting("no_proxy").or_else(|| environment.setting("NO_PROXY")) {
        Some(all) if all == "*" => all,
        Some(hosts) => format!("{hosts},{LOOPBACK_HOSTS}"),
        None => LOOPBACK_HOSTS.to_owned(),
    };
    command.env("NO_PROXY", &no_proxy).env("no_proxy", &no_proxy).current_dir(folder);
    command
}

/// These programs take a single prompt, so earlier messages are quoted at its start.
pub fn build_prompt(session: &AgentSession) -> String {
    let mut messages = session.transcript.for_model();
    images::withhold_all(&mut messages);
    let question = messages.pop_if(|last| last.role != Role::Assistant).map(|last| last.text);
    let mut quoted = String::new();
    for message in &messages {
        if !message.text.trim().is_empty() {
            let speaker = if message.role == Role::Assistant { "You" } else { "User" };
            quoted += &*format!("{speaker}: {}\n\n", message.text);
        }
        for (call, result) in message.results() {
            // The result is a JSON string, so that it cannot pass for a line of the user's.
            quoted +=
                &*format!("You called {} with {}, and got: {}\n\n", call.name, call.args_object(), json!(result.text));
        }
    }
    match question {
        Some(question) if messages.is_empty() => question,
        Some(question) => format!("The conversation so far:\n\n{quoted}The user now says:\n\n{question}"),
        None => format!("The conversation so far:\n\n{quoted}Go on from there. Do not repeat those calls."),
    }
}

pub fn spawn_failure(program: &str, error: &std::io::Error) -> Failure {
    let error = Error::invalid(format!("cannot start `{program}`: {error}"));
    Failure::new(Cause::Unavailable, error.hint("install it and sign in to it, or choose another model"))
}

/// Returns the failure that a program reports. `is_unavailable` says that its provider is overloaded or out of reach.
pub fn reported_failure(said: &str, is_unavailable: bool, error: Error) -> Failure {
    if is_unavailable { Failure::new(Cause::Unavailable, error) } else { Failure::recognize(said, error) }
}

/// A running coding agent. Dropping it ends the program and all that it started.
pub struct AgentProcess {
    program: &'static str,
    stdin: Option<ChildStdin>,
    stdout: Lines<BufReader<ChildStdout>>,
    stderr_file: NamedTempFile,
    _tree: ProcessTree,
}

impl AgentProcess {
    pub fn spawn(program: &'static str, command: &mut Command) -> Result<Self, Failure> {
        let no_temp_file = || "cannot make a temporary file";
        let stderr_file = NamedTempFile::new().context(no_temp_file)?;
        command.stderr(stderr_file.reopen().context(no_temp_file)?);
        let child = command.spawn().map_err(|error| spawn_failure(program, &error))?;
        let mut tree = ProcessTree::new(child);
        let stdout =
            tree.child.stdout.take().ok_or_else(|| Error::failed("cannot open the program's stdin and stdout"))?;
        let stdin = tree.child.stdin.take();
        Ok(Self { program, stdin, stdout: BufReader::new(stdout).lines(), stderr_file, _tree: tree })
    }

    /// Ignores a failed write. It means that the program has exited, and `next_message` then reports why.
    pub async fn send_line(&mut self, line: impl std::fmt::Display) {
        if let Some(stdin) = &mut self.stdin {
            let line = format!("{line}\n");
            _ = stdin.write_all(line.as_bytes()).await;
        }
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Returns the next line of output that is JSON. At the end of the output, it fails with the program's stderr.
    pub async fn next_message(&mut self) -> Result<Value> {
        while let Ok(Some(line)) = self.stdout.next_line().await {
            if let Ok(message) = serde_json::from_str(&line) {
                return Ok(message);
            }
        }
        let stderr = std::fs::read_to_string(&self.stderr_file).unwrap_or_default();
        let stderr = value::truncate(stderr.trim(), 2000);
        Err(Error::failed(format!("`{}` ended with no answer: {stderr}", self.program)))
    }
}
