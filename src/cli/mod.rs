//! The command line. Results go to stdout, and everything else goes to stderr.
//!
//! - [`Command`] lists the subcommands. Each has a file with its arguments and its code.
//! - [`Invocation`] is what every command receives. It finds and opens the hub, and prints the result as text or JSON.
//! - [`Exit`] is the exit status that a command returns.
//! - [`terminal`], [`render`], [`progress`] and [`log`] produce the output.
//!
//! clap derives flags and `--help` from the field names, variant names and doc comments of the argument types.

mod approvals;
mod arguments;
mod ask;
mod audit;
mod backup;
mod call;
mod caller_args;
mod chat;
mod check;
mod client;
mod command;
mod connectors;
mod conversations;
mod diff;
mod doctor;
mod elicitor;
mod eval;
mod exit;
mod explain;
mod flow;
mod init;
mod invocation;
mod key;
mod log;
mod login;
mod migrate;
mod people;
mod people_remove;
mod progress;
mod release_hub;
mod render;
mod resume;
mod run_outcome;
mod runs;
mod schedules;
mod serve;
mod signal;
mod slack;
mod templates;
mod terminal;
mod test;
mod token;
mod tools;
mod types;
mod usage;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::domain::Output;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::telemetry;
use command::{Cli, Command};
use exit::Exit;
use invocation::Invocation;
use terminal::Severity;

/// The entry point of the `hubrun` binary.
pub fn main() -> ExitCode {
    let Cli { hub, json, command } = Cli::try_parse().unwrap_or_else(|error| with_argument_tip(error).exit());
    let is_server = command.is_server();
    crate::process::memory::limit_malloc_arenas();
    log::init(is_server);
    let folder = hub.filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cli = Invocation::new(folder, command.fallback(), json && !is_server, is_server);
    if command.is_traced()
        && let Err(error) = telemetry::start_export(is_server)
    {
        tracing::warn!("there are no traces: {error}");
    }
    let result = run_blocking(&cli, command);
    telemetry::flush();
    log::flush();
    let exit = match result {
        Ok(exit) => exit,
        Err(error) => {
            print_error(&cli, &error);
            Exit::from(&error)
        }
    };
    ExitCode::from(exit as u8)
}

/// Runs `command` on a new async runtime, and closes the hubs that it opened.
fn run_blocking(cli: &Invocation, command: Command) -> Result<Exit> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // A single client's messages are handled fastest on one thread, and scripts run on separate worker threads.
    if !matches!(command, Command::Serve(_)) {
        builder.worker_threads(1);
    }
    let runtime = builder.enable_all().build().context(|| "cannot start")?;
    let result = runtime.block_on(async {
        let result = command.run(cli).await;
        cli.close().await;
        result
    });
    runtime.shutdown_background();
    result
}

fn print_error(cli: &Invocation, error: &Error) {
    if cli.json {
        terminal::print_json(&Output::report(Err(error)));
    }
    if log::is_json() {
        tracing::error!("{error}");
        return log::flush();
    }
    let severity = if error.kind() == ErrorKind::Held { Severity::Waiting } else { Severity::Error };
    terminal::print_diagnostic(severity, error);
}

/// For an unknown `--name`, clap suggests `-- --name`. Whoever typed it probably meant a tool's argument.
fn with_argument_tip(mut error: clap::Error) -> clap::Error {
    use clap::error::{ContextKind, ContextValue};
    let takes_arguments = error.get(ContextKind::Usage).is_some_and(|usage| usage.to_string().contains("NAME=VALUE"));
    if takes_arguments
        && error.get(ContextKind::Suggested).is_some()
        && let Some(flag) = error.get(ContextKind::InvalidArg)
    {
        let tip = format!("write an argument as '{}=VALUE'", flag.to_string().trim_start_matches('-'));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}
