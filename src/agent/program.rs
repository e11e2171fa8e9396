//! An installed coding agent as a child program that speaks lines of JSON.

use std::path::Path;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};

use super::Work;
use crate::domain::ChatMessage;
use crate::error::{Context, Error, Result};
use crate::process::child::{self, ProcessTree};
use crate::value::{self, Value};

/// What any program needs to reach its provider from behind a proxy.
const NETWORK: [&str; 6] = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_", "NODE_EXTRA_CA_CERTS", "XDG_"];

/// It runs in an empty folder, and gets only the variables whose names begin with one of `own`.
pub fn command(work: &Work, program: &str, own: &[&str], folder: &Path) -> Command {
    let (mut command, environment) = (child::command(program), work.call.context.hub.environment());
    let in_process = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let names = environment.open.keys().cloned().chain(in_process);
    let wanted = names.filter(|name| own.iter().chain(&NETWORK).any(|start| name.to_uppercase().starts_with(start)));
    command.envs(wanted.filter_map(|name| Some((name.clone(), environment.get(&name, false)?)))).current_dir(folder);
    command
}

/// These programs take one prompt, so what was said before goes at its head.
pub fn as_one_prompt(conversation: &[ChatMessage]) -> String {
    let Some((last, earlier)) = conversation.split_last() else { return String::new() };
    let line = |said: &ChatMessage| format!("{}: {}\n\n", if said.by_agent { "You" } else { "User" }, said.text);
    match earlier {
        [] => last.text.clone(),
        _ => format!(
            "The conversation so far:\n\n{}The user now says:\n\n{}",
            earlier.iter().map(line).collect::<String>(),
            last.text
        ),
    }
}

pub struct Running {
    name: &'static str,
    pub input: Option<ChildStdin>,
    output: Lines<BufReader<ChildStdout>>,
    log: tempfile::NamedTempFile,
    _tree: ProcessTree,
}

pub fn not_started(name: &str, error: &std::io::Error) -> Error {
    Error::invalid(format!("cannot start `{name}`: {error}"))
        .hint("install it and sign in to it, or choose another model")
}

impl Running {
    pub fn start(name: &'static str, command: &mut Command) -> Result<Self> {
        let log = tempfile::NamedTempFile::new().and_then(|log| Ok((log.reopen()?, log)));
        let (stderr, log) = log.context(|| "cannot make a temporary file")?;
        let mut tree = ProcessTree::new(command.stderr(stderr).spawn().map_err(|error| not_started(name, &error))?);
        let output = tree.child.stdout.take().ok_or_else(|| Error::failed("the program has no pipes"))?;
        Ok(Self { name, input: tree.child.stdin.take(), output: BufReader::new(output).lines(), log, _tree: tree })
    }

    /// A program that has ended takes nothing, and `next` then says why it ended.
    pub async fn send(&mut self, line: impl std::fmt::Display) {
        if let Some(input) = &mut self.input {
            let line = format!("{line}\n");
            _ = input.write_all(line.as_bytes()).await;
        }
    }

    pub async fn next(&mut self) -> Result<Value> {
        while let Ok(Some(line)) = self.output.next_line().await {
            if let Ok(event) = serde_json::from_str(&line) {
                return Ok(event);
            }
        }
        let said = std::fs::read_to_string(&self.log).unwrap_or_default();
        Err(Error::failed(format!("`{}` ended with no answer: {}", self.name, value::truncate(said.trim(), 2000))))
    }
}
