//! `hubrun runs`.

use super::caller_args::CallerArgs;
use super::terminal::{self, Severity};
use super::{Exit, Invocation, flow, progress, render};
use crate::error::{Error, Result};
use crate::store::{Retry, Run, Store};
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
    /// Show a run, and each step with its time, tries, and value or error
    #[command(after_help = "Example: hubrun runs show 9b1e44c07a2d")]
    Show {
        /// The run's id
        id: String,
    },
    /// Carry on an interrupted or waiting run, or try a failed run's last step again
    #[command(after_help = "Example: hubrun runs resume 9b1e44c07a2d --skip")]
    Resume {
        /// The run's id
        id: String,
        /// Run a `once` step whose outcome is unknown again
        #[arg(long, conflicts_with = "skip")]
        retry: bool,
        /// Count a `once` step whose outcome is unknown as done, with no value
        #[arg(long)]
        skip: bool,
    },
    /// End a run, and undo its finished steps
    #[command(after_help = "Example: hubrun runs cancel 9b1e44c07a2d")]
    Cancel {
        /// The run's id
        id: String,
    },
}

pub async fn run(cli: &Invocation, Args { command, status, limit, who }: Args) -> Result<Exit> {
    let (store, caller) = (cli.open_store()?, who.cli_caller());
    match command {
        None => {
            let runs = store.runs(who.flow.as_deref(), status.as_deref(), who.name.as_deref(), limit)?;
            let rows = runs.iter().map(|run| if cli.json { store.run_report(run) } else { Ok(summary(&store, run)) });
            cli.print_table(
                rows.collect::<Result<_>>()?,
                &["id", "flow", "status", "caller", "started", "note"],
                "There are no runs.",
            );
        }
        Some(Command::Show { id }) => show(cli, &store, &store.run(&id)?)?,
        Some(Command::Resume { id, retry, skip }) => {
            let hub = cli.open_hub().await?;
            if store.is_leased(&store.run(&id)?) {
                return Err(Error::failed(format!("run {id} is running in another process"))
                    .hint(format!("`hubrun runs show {id}` shows how far it is")));
            }
            store.reopen(&caller, &id, if retry { Some(Retry::Again) } else { skip.then_some(Retry::Skip) })?;
            return flow::see_through(cli, &hub, &caller, hub.resume_run(&id, Some(progress::observer())).await?).await;
        }
        Some(Command::Cancel { id }) => {
            store.cancel_run(&caller, &id)?;
            let run = settle(cli, &store, &id).await?;
            let ending = if run.ended.is_some() { run.status.as_str() } else { "being cancelled" };
            cli.print_result(&store.run_report(&run)?, || format!("run {id} is {ending}"));
            run.error
                .iter()
                .flat_map(Error::hints)
                .for_each(|failure| terminal::print_diagnostic(Severity::Warning, failure));
        }
    }
    Ok(Exit::Done)
}

/// Lets a run that was cancelled or rejected act on that, if the hub loads. If not, it stays due.
pub async fn settle(cli: &Invocation, store: &Store, id: &str) -> Result<Run> {
    match cli.open_hub().await {
        Ok(hub) => {
            for child in store.open_children(id)? {
                hub.resume_run(&child, Some(progress::observer())).await?;
            }
            let run = hub.resume_run(id, Some(progress::observer())).await;
            let run = run.map_err(|why| why.about(format_args!("run {id} is told to end, but cannot yet")))?;
            hub.resume_dependents(&run).await.map(|()| run)
        }
        Err(_) => store.run(id).inspect(|run| {
            if run.ended.is_none() {
                terminal::print_diagnostic(
                    Severity::Warning,
                    &format_args!(
                        "the hub does not load; once it does, `hubrun runs resume {id}` or a server ends the run"
                    ),
                );
            }
        }),
    }
}

fn summary(store: &Store, run: &Run) -> Value {
    let interrupted = (run.ended.is_none() && run.wait.is_none() && !store.is_leased(run)).then_some("interrupted");
    let mut row = run.to_json();
    row["note"] = run.error.as_ref().map(Error::message).or(run.wait_message()).or(interrupted).into();
    row
}

fn show(cli: &Invocation, store: &Store, run: &Run) -> Result<()> {
    let report = store.run_report(run)?;
    cli.print_result(&report, || {
        let mut about = report.as_object().cloned().unwrap_or_default();
        let mut steps = about.shift_remove("steps").and_then(|steps| steps.as_array().cloned()).unwrap_or_default();
        about.retain(|_, value| !value.is_null() && *value != false);
        for step in &mut steps {
            step["result"] = json!(if step["error"].is_null() { &step["value"] } else { &step["error"] });
        }
        format!(
            "{}\n{}",
            render::fields(&about.into()),
            render::table(&steps, &["name", "status", "tries", "started", "duration_ms", "result"])
        )
    });
    if !cli.json {
        flow::show_pending(store, run.approval());
    }
    Ok(())
}
