//! `hubrun approvals`, `approve` and `reject`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, flow, progress, render, runs, terminal};
use crate::access::Permissions;
use crate::error::Result;
use crate::hub::decide;
use crate::store::Approval;

#[derive(clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    who: CallerArgs,
}

#[derive(clap::Args)]
pub struct DecideArgs {
    /// The approval's id
    id: String,
    /// Why, for the record and for the caller
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    #[command(flatten)]
    who: CallerArgs,
}

/// With `--as`, only those that this name asked for, can decide, or may see as `admin`.
pub fn list(cli: &Invocation, ListArgs { who }: ListArgs) -> Result<Exit> {
    let store = cli.open_store()?;
    let mut pending = store.pending_approvals()?;
    let reader = who.cli_caller();
    let permissions = Permissions::without_settings(&reader, &store);
    pending.retain(|approval| permissions.may_see_approval(&approval.caller, approval.by.as_deref()));
    if pending.is_empty() && !cli.json {
        terminal::print_stderr("Nothing waits for approval.");
    } else {
        cli.print_result(&pending.iter().map(Approval::to_json).collect(), || {
            pending.iter().map(describe).collect::<Vec<_>>().join("\n")
        });
    }
    Ok(Exit::Done)
}

/// Whole, and never cut to fit: this is what the approver answers for.
fn describe(approval: &Approval) -> String {
    let Approval { id, caller, source, .. } = approval;
    let scopes: String = caller.scopes().map(|scope| format!(", {scope}")).collect();
    let decider =
        approval.by.as_ref().map_or_else(|| caller.name().to_owned(), |by| format!("another holder of `{by}`"));
    let about = format!(
        "{id}  {} ({source})\nasked by {} on {}{scopes}; to be decided by {decider} before {}",
        approval.subject(),
        caller.name(),
        caller.surface,
        crate::clock::format(approval.expires)
    );
    format!("{}\n{}", terminal::escape_control_chars(&about), render::fields(&approval.args))
}

pub async fn approve(cli: &Invocation, DecideArgs { id, note, who }: DecideArgs) -> Result<Exit> {
    let (hub, decider) = (cli.open_hub().await?, who.cli_caller());
    let note = note.map(|note| hub.mask().text(&note).into_owned());
    let approval = decide(hub.store(), &id, &hub.snapshot().permissions(&decider), true, note.as_deref())?;
    cli.print_result(&approval.to_json(), || format!("approved {}", describe(&approval)));
    match &approval.run {
        None => terminal::print_stderr(&format!("It runs when {} repeats the call.", approval.caller.name())),
        Some(run) if hub.store().has_server() => terminal::print_stderr(&format!("The server carries run {run} on.")),
        Some(run) => {
            let run = hub.resume_run(run, Some(progress::observer())).await?;
            flow::show_pending(hub.store(), run.approval());
            let exit = flow::tell(&run, !cli.json);
            hub.resume_dependents(&run).await?;
            return Ok(if exit == Exit::Waiting { Exit::Done } else { exit });
        }
    }
    Ok(Exit::Done)
}

pub async fn reject(cli: &Invocation, DecideArgs { id, note, who }: DecideArgs) -> Result<Exit> {
    let (store, decider) = (cli.open_store()?, who.cli_caller());
    // As much of the hub as loads is enough to know its secrets.
    let mask = cli.open_hub_with_errors().await?.0.mask();
    let note = note.map(|note| mask.text(&note).into_owned());
    let approval = decide(&store, &id, &Permissions::without_settings(&decider, &store), false, note.as_deref())?;
    cli.print_result(&approval.to_json(), || format!("rejected {}", describe(&approval)));
    if let Some(run) = approval.run.filter(|_| !store.has_server()) {
        let run = runs::settle(cli, &store, &run).await?;
        terminal::print_stderr(&format!("Run {} is {}.", run.id, run.status.as_str()));
    }
    Ok(Exit::Done)
}
