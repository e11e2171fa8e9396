//! What the commands that start or resume a run do once it stops: ask for approvals, and print the outcome.

use super::terminal::{self, Severity};
use super::{Exit, Invocation, progress, render};
use crate::domain::{Caller, Output};
use crate::error::Result;
use crate::flow::unfinished_error;
use crate::hub::Hub;
use crate::store::{Approval, Run, RunStatus, Store};

/// Prompts at the terminal for each approval that `caller` may decide, then prints the run's outcome.
pub async fn prompt_and_print(cli: &Invocation, hub: &Hub, caller: &Caller, mut run: Run) -> Result<Exit> {
    let mut last_printed_approval = None;
    while run.status == RunStatus::Waiting && terminal::is_interactive() {
        let Some(id) = run.approval() else { break };
        let approval = hub.store().approval(id)?;
        // An approval that needs a second person is decided with `hubrun approve`.
        if approval.by.is_some() || hub.snapshot().permissions(caller).may_decide(&approval.caller, None).is_err() {
            break;
        }
        print_approval(&approval, "needs your approval");
        last_printed_approval = Some(approval.id);
        let Some(answer) = terminal::prompt("Approve? [y/N]", &hub.shutdown().draining).await else { break };
        // The approval may have expired, or been decided elsewhere, while the prompt was open.
        if let Err(error) = hub.store().decide_approval(id, caller, terminal::is_yes(&answer), None) {
            terminal::print_warning(&error);
        }
        run = hub.resume_run(&run.id, Some(progress::observer())).await?;
    }
    if cli.json {
        terminal::print_json(&hub.store().run_report(&run)?);
    }
    if run.approval() != last_printed_approval.as_deref() {
        print_pending_approval(hub.store(), run.approval());
    }
    let exit = print(cli, &run);
    hub.resume_dependents(&run).await?;
    Ok(exit)
}

/// Prints why a run has no value, or else its value. Under `--json` the value is left out.
pub fn print(cli: &Invocation, run: &Run) -> Exit {
    match run.status {
        RunStatus::Done => {
            if !cli.json && !run.value.masked.is_null() {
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

/// Prints what the approver will see, if a call or run waits for an approval.
pub fn print_pending_approval(store: &Store, approval_id: Option<&str>) {
    if let Some(id) = approval_id
        && let Ok(approval) = store.approval(id)
    {
        print_approval(&approval, "needs approval");
    }
}

fn print_approval(approval: &Approval, status: &str) {
    let subject = approval.subject();
    let subject = terminal::escape_control_chars(&subject);
    terminal::print_stderr(&format!("\n{subject} {status}:\n{}", render::fields(&approval.args)));
}
