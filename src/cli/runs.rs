//! `hubrun runs`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, conversations, progress, render, resume, run_outcome, terminal};
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::store::{Run, Store};
use crate::value::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// List only runs with this status
    #[arg(long, value_parser = ["running", "waiting", "done", "failed", "cancelled"])]
    status: Option<String>,
    /// List at most this many
    #[arg(long, default_value_t = 50)]
    limit: u32,
    #[command(flatten)]
    who: CallerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show a run, and each step with its time, attempts, and value or error
    #[command(after_help = "Example: hubrun runs show 9b1e44c07a2d")]
    Show {
        /// The run's id
        id: String,
    },
    /// Resume an interrupted or waiting run, or retry a failed run's last step
    #[command(after_help = "Example: hubrun runs resume --flow refund --status failed --latest")]
    Resume(resume::Args),
    /// Cancel a run, and undo its finished steps
    #[command(after_help = "Example: hubrun runs cancel 9b1e44c07a2d")]
    Cancel {
        /// The run's id
        id: String,
    },
    /// Delete an ended run, with its steps, approvals and child runs
    #[command(after_help = "Example: hubrun runs delete 9b1e44c07a2d")]
    Delete {
        /// The run's id
        id: String,
    },
}

pub async fn run(cli: &Invocation, Args { command, status, limit, who }: Args) -> Result<Exit> {
    let store = cli.open_store()?;
    let caller = who.cli_caller();
    match command {
        None => {
            let runs = store.runs(who.flow.as_deref(), status.as_deref(), who.name.as_deref(), limit)?;
            list(cli, &store, &runs)
        }
        Some(Command::Show { id }) => show(cli, &store, &id),
        Some(Command::Resume(mut args)) => {
            args.status = args.status.or(status);
            let exit = resume::run(cli, &caller, args).await?;
            conversations::resume_due(cli, &store, None).await.map(|()| exit)
        }
        Some(Command::Delete { id }) => {
            let deleted = store.delete_run(&caller, &id)?;
            cli.print_result(&json!({ "id": id, "deleted": deleted }), || format!("run {id} is deleted"));
            Ok(Exit::Done)
        }
        Some(Command::Cancel { id }) => {
            let exit = cancel(cli, &store, &caller, &id).await?;
            conversations::resume_due(cli, &store, None).await.map(|()| exit)
        }
    }
}

fn list(cli: &Invocation, store: &Store, runs: &[Run]) -> Result<Exit> {
    let mut rows = Vec::new();
    for run in runs {
        rows.push(if cli.json { store.run_report(run)? } else { table_row(store, run) });
    }
    cli.print_table(rows, &["id", "flow", "status", "caller", "started", "note"], "There are no runs.");
    Ok(Exit::Done)
}

fn table_row(store: &Store, run: &Run) -> Value {
    let is_interrupted = run.ended.is_none() && run.wait.is_none() && !store.is_leased(run);
    let message = run.error.as_ref().map(Error::message).or(run.wait_message());
    let mut row = run.to_json();
    row["note"] = message.or(is_interrupted.then_some("interrupted")).into();
    row
}

fn show(cli: &Invocation, store: &Store, id: &str) -> Result<Exit> {
    let run = store.run(id)?;
    let report = store.run_report(&run)?;
    cli.print_result(&report, || format_report(&report));
    if !cli.json {
        run_outcome::print_pending_approval(store, run.approval());
    }
    Ok(Exit::Done)
}

/// Renders the run's fields that are set, then a table of its steps.
fn format_report(report: &Value) -> String {
    let mut fields = report.as_object().cloned().unwrap_or_default();
    let mut steps = match fields.shift_remove("steps") {
        Some(Value::Array(steps)) => steps,
        _ => Vec::new(),
    };
    fields.retain(|_, value| !value.is_null() && *value != false);
    for step in &mut steps {
        let source = if step["error"].is_null() { "value" } else { "error" };
        step["result"] = step[source].clone();
    }
    let table = render::table(&steps, &["name", "status", "tries", "started", "duration_ms", "result"]);
    format!("{}\n{table}", render::fields(&fields.into()))
}

async fn cancel(cli: &Invocation, store: &Store, caller: &Caller, id: &str) -> Result<Exit> {
    store.cancel_run(caller, id)?;
    let run = resume_to_end(cli, store, id).await?;
    let status = if run.ended.is_some() { run.status.as_str() } else { "being cancelled" };
    cli.print_result(&store.run_report(&run)?, || format!("run {id} is {status}"));
    for hint in run.error.iter().flat_map(Error::hints) {
        terminal::print_warning(hint);
    }
    Ok(Exit::Done)
}

/// Resumes a run that was cancelled or rejected, so that it can act on that. If the hub does not load, the run stays
/// due.
pub async fn resume_to_end(cli: &Invocation, store: &Store, id: &str) -> Result<Run> {
    let Ok(hub) = cli.open_hub().await else {
        let run = store.run(id)?;
        if run.ended.is_none() {
            terminal::print_warning(&format!(
                "the hub does not load; once it does, `hubrun runs resume {id}` or a server ends the run"
            ));
        }
        return Ok(run);
    };
    for child in store.open_descendants(id)? {
        hub.resume_run(&child, Some(progress::observer())).await?;
    }
    let resumed = hub.resume_run(id, Some(progress::observer())).await;
    let run = resumed.map_err(|error| {
        error.about(format_args!("run {id} is marked as cancelled, but its steps cannot be undone yet"))
    })?;
    hub.resume_dependents(&run).await?;
    Ok(run)
}
