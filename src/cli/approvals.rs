//! `hubrun approvals`, `approve` and `reject`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, conversations, progress, render, run_outcome, runs, terminal};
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
    /// The reason, which is recorded and shown to the caller
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    #[command(flatten)]
    who: CallerArgs,
}

/// With `--as`, lists only the approvals that this principal asked for, may decide, or may see as an admin.
pub async fn list(cli: &Invocation, ListArgs { who }: ListArgs) -> Result<Exit> {
    let store = cli.open_store_with_groups().await?;
    let mut pending = store.pending_approvals()?;
    let viewer = who.cli_caller();
    let permissions = Permissions::without_settings(&viewer, &store);
    pending.retain(|approval| permissions.may_see_approval(&approval.caller, approval.by.as_deref()));
    if pending.is_empty() && !cli.json {
        terminal::print_stderr("Nothing is waiting for approval.");
    } else {
        let json = pending.iter().map(Approval::to_json).collect();
        cli.print_result(&json, || pending.iter().map(describe).collect::<Vec<_>>().join("\n"));
    }
    Ok(Exit::Done)
}

/// Nothing is truncated, since the approver is accountable for all of it.
fn describe(approval: &Approval) -> String {
    let Approval { id, caller, source, .. } = approval;
    let scopes: String = caller.scopes().map(|scope| format!(", {scope}")).collect();
    let decider = match &approval.by {
        Some(permission) => format!("someone else with `{permission}`"),
        None => caller.name().to_owned(),
    };
    let subject = approval.subject();
    let mut heading = format!("{id}  {subject} ({source})\nasked by {} on {}{scopes}", caller.name(), caller.surface);
    if approval.decided.is_none() {
        heading += &*format!("; to be decided by {decider} before {}", crate::clock::format(approval.expires));
    }
    format!("{}\n{}", terminal::escape_control_chars(&heading), render::fields(&approval.args))
}

pub async fn approve(cli: &Invocation, DecideArgs { id, note, who }: DecideArgs) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let decider = who.cli_caller();
    let note = note.map(|note| hub.mask().text(&note).into_owned());
    let is_awaited = hub.store().is_awaited_by_conversation(&id)?;
    let approval = decide(hub.store(), &id, &hub.snapshot().permissions(&decider), true, note.as_deref())?;
    cli.print_result(&approval.to_json(), || format!("approved {}", describe(&approval)));

    let Some(run_id) = &approval.run else {
        if !is_awaited {
            terminal::print_stderr(&format!("It runs when {} repeats the call.", approval.caller.name()));
        } else if hub.store().has_server() {
            terminal::print_stderr("The running server will make the call, and its conversation will go on.");
        }
        conversations::resume_due(cli, hub.store(), Some(&hub)).await?;
        return Ok(Exit::Done);
    };
    if hub.store().has_server() {
        terminal::print_stderr(&format!("The running server will resume run {run_id}."));
        return Ok(Exit::Done);
    }
    let run = hub.resume_run(run_id, Some(progress::observer())).await?;
    run_outcome::print_pending_approval(hub.store(), run.approval());
    let exit = run_outcome::print(cli, &run);
    hub.resume_dependents(&run).await?;
    conversations::resume_due(cli, hub.store(), Some(&hub)).await?;
    // The approval succeeded, even if the run now waits for something else.
    Ok(if exit == Exit::Waiting { Exit::Done } else { exit })
}

pub async fn reject(cli: &Invocation, DecideArgs { id, note, who }: DecideArgs) -> Result<Exit> {
    let store = cli.open_store()?;
    let decider = who.cli_caller();
    // A partly loaded hub is enough to know its secrets.
    let (hub, _) = cli.open_hub_with_errors().await?;
    let mask = hub.mask();
    let note = note.map(|note| mask.text(&note).into_owned());
    let approval = decide(&store, &id, &Permissions::without_settings(&decider, &store), false, note.as_deref())?;
    cli.print_result(&approval.to_json(), || format!("rejected {}", describe(&approval)));
    if let Some(run_id) = &approval.run
        && !store.has_server()
    {
        let run = runs::resume_to_end(cli, &store, run_id).await?;
        terminal::print_stderr(&format!("Run {} is {}.", run.id, run.status.as_str()));
    }
    conversations::resume_due(cli, &store, None).await?;
    Ok(Exit::Done)
}
