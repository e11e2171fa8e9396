//! `hubrun flow`.

use super::arguments::Arguments;
use super::caller_args::CallerArgs;
use super::terminal::{self, Severity};
use super::{Exit, Invocation, progress, release_hub, render, tools};
use crate::domain::{Caller, DefinitionKind, Output};
use crate::error::Result;
use crate::flow::unfinished_error;
use crate::hub::{Hub, Request};
use crate::store::{Approval, Run, RunStatus, Store};

#[derive(clap::Args)]
pub struct Args {
    /// The flow to run; with none, they are listed
    #[arg(id = "flow-name", value_name = "FLOW")]
    pub name: Option<String>,
    #[command(flatten)]
    arguments: Arguments,
    #[command(flatten)]
    who: CallerArgs,
}

pub async fn run(cli: &Invocation, Args { name, arguments, who }: Args) -> Result<Exit> {
    let (hub, caller) = (cli.open_hub().await?, who.cli_caller());
    let Some(name) = name else { return list(cli, &hub, &caller) };
    let tool = DefinitionKind::Flow.qualify(&name);
    let args = arguments.read(&hub, &caller, &tool).await?;
    let request = Request {
        observer: Some(progress::observer()),
        dry_run: arguments.dry_run,
        ..Request::new(caller.clone(), &tool, args)
    };
    let lacks_release = name == release_hub::FLOW && !hub.snapshot().catalog().flows.contains_key(&name);
    let hint = lacks_release.then(|| {
        "the built-in one is used only where there is no hub; `hubrun init --template release DIR` writes a copy".into()
    });
    let run = hub.run_flow(request).await.map_err(|error| error.with_hints(hint))?;
    see_through(cli, &hub, &caller, run).await
}

fn list(cli: &Invocation, hub: &Hub, caller: &Caller) -> Result<Exit> {
    let flows = tools::listed(hub, caller)?.into_iter().filter_map(|mut flow| {
        flow.name = DefinitionKind::Flow.unqualify(&flow.name)?.to_owned();
        Some(flow.to_json())
    });
    cli.print_table(flows.collect(), &["name", "source", "description"], "This caller can run no flow.");
    Ok(Exit::Done)
}

/// Asks at the terminal for each approval that is `caller`'s to give, and reports how the run stands.
pub async fn see_through(cli: &Invocation, hub: &Hub, caller: &Caller, mut run: Run) -> Result<Exit> {
    let mut shown = None;
    while let Some(id) = run.approval().filter(|_| run.status == RunStatus::Waiting && terminal::is_interactive()) {
        let approval = hub.store().approval(id)?;
        // A second person's approval is theirs to give, with `hubrun approve`.
        if approval.by.is_some() || hub.snapshot().permissions(caller).may_decide(&approval.caller, None).is_err() {
            break;
        }
        show_approval(&approval, "needs your approval");
        shown = Some(approval.id);
        let Some(answer) = terminal::prompt("Approve? [y/N]", &hub.shutdown().draining).await else { break };
        if let Err(too_late) =
            hub.store().decide(id, caller, matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), None)
        {
            terminal::print_diagnostic(Severity::Warning, &too_late);
        }
        run = hub.resume_run(&run.id, Some(progress::observer())).await?;
    }
    if cli.json {
        terminal::print_json(&hub.store().run_report(&run)?);
    }
    if run.approval() != shown.as_deref() {
        show_pending(hub.store(), run.approval());
    }
    let exit = tell(&run, !cli.json);
    hub.resume_dependents(&run).await.map(|()| exit)
}

/// Prints what the approver is shown, if something waits for approval.
pub fn show_pending(store: &Store, approval: Option<&str>) {
    if let Some(approval) = approval.and_then(|id| store.approval(id).ok()) {
        show_approval(&approval, "needs approval");
    }
}

fn show_approval(approval: &Approval, needs: &str) {
    let subject = approval.subject();
    terminal::print_stderr(&format!(
        "\n{} {needs}:\n{}",
        terminal::escape_control_chars(&subject),
        render::fields(&approval.args)
    ));
}

/// Prints a run's value, or why it has none.
pub fn tell(run: &Run, with_value: bool) -> Exit {
    match run.status {
        RunStatus::Done => {
            if with_value && !run.value.masked.is_null() {
                terminal::print(&Output::from(run.value.masked.clone()).text());
            }
            Exit::Done
        }
        RunStatus::Waiting => {
            terminal::print_diagnostic(Severity::Waiting, &unfinished_error(run));
            Exit::Waiting
        }
        RunStatus::Running | RunStatus::Failed | RunStatus::Cancelled => {
            terminal::print_diagnostic(Severity::Error, &unfinished_error(run));
            Exit::Failed
        }
    }
}
