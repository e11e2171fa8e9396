//! `hubrun runs resume`.

use super::{Exit, Invocation, progress, run_outcome};
use crate::domain::{Caller, Observer};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::store::{Reopening, Run, RunStatus, UnknownStepAction};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id; without it, --flow and --status choose the runs
    id: Option<String>,
    /// Go on with today's scripts, unless a finished step would differ
    #[arg(long)]
    latest: bool,
    /// Run a `once` step whose outcome is unknown again
    #[arg(long, conflicts_with = "skip", requires = "id")]
    retry: bool,
    /// Count a `once` step whose outcome is unknown as done, with no value
    #[arg(long, requires = "id")]
    skip: bool,
    /// Resume all the runs of --flow that have this status
    #[arg(long, value_parser = ["running", "waiting", "failed"], conflicts_with = "id")]
    pub status: Option<String>,
}

pub async fn run(cli: &Invocation, caller: &Caller, args: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    if let Some(id) = &args.id {
        let run = resume(&hub, caller, id, &args, Some(progress::observer())).await?;
        return run_outcome::prompt_and_print(cli, &hub, caller, run).await;
    }
    let (Some(flow), Some(status)) = (&caller.flow, &args.status) else {
        return Err(Error::invalid("name a run, or choose several").hint("as in `--flow refund --status failed`"));
    };
    let snapshot = hub.snapshot();
    if !snapshot.catalog().flows.contains_key(flow) && hub.store().runs(Some(flow), None, None, 1)?.is_empty() {
        return Err(
            Error::invalid(format!("there is no flow \"{flow}\"")).suggest(flow, snapshot.catalog().flows.keys())
        );
    }
    let mut rows = Vec::new();
    let mut exit = Exit::Done;
    for listed in hub.store().runs(Some(flow), Some(status), None, u32::MAX)?.into_iter().rev() {
        if hub.shutdown().draining.is_cancelled() {
            return Err(Error::failed("interrupted before every run was resumed"));
        }
        let (run, refusal) = match resume(&hub, caller, &listed.id, &args, None).await {
            Ok(run) => (run, None),
            Err(refusal) => (listed, Some(refusal)),
        };
        if refusal.is_some() || !matches!(run.status, RunStatus::Done | RunStatus::Waiting) {
            exit = Exit::Failed;
        }
        hub.resume_dependents(&run).await?;
        let mut row = run.to_json();
        row["refused"] = refusal.as_ref().map(Error::to_string).into();
        if !cli.json {
            row["note"] = refusal.as_ref().or(run.error.as_ref()).map(Error::message).or(run.wait_message()).into();
        }
        rows.push(row);
    }
    cli.print_table(rows, &["id", "status", "note"], &format!("No run of flow \"{flow}\" is {status}."));
    Ok(exit)
}

async fn resume(hub: &Hub, caller: &Caller, id: &str, args: &Args, observer: Option<Observer>) -> Result<Run> {
    let store = hub.store();
    if store.is_leased(&store.run(id)?) {
        return Err(Error::failed(format!("run {id} is running in another process"))
            .hint(format!("`hubrun runs show {id}` shows its progress")));
    }
    let on_unknown =
        if args.retry { Some(UnknownStepAction::Again) } else { args.skip.then_some(UnknownStepAction::Skip) };
    let reopening = Reopening { on_unknown, seen_end: None };
    if args.latest {
        hub.reopen_on_latest(caller, id, reopening).await?;
    } else {
        store.reopen_run(caller, id, reopening, None)?;
    }
    hub.resume_run(id, observer).await
}
