//! `hubrun backup` and `hubrun restore`.

use std::path::PathBuf;

use super::{Exit, Invocation, terminal};
use crate::domain::Caller;
use crate::error::Result;
use crate::value::json;

#[derive(clap::Args)]
pub struct Args {
    /// The backup, an SQLite file
    file: PathBuf,
}

pub fn backup(cli: &Invocation, Args { file }: Args) -> Result<Exit> {
    let bytes = cli.open_store()?.back_up(&file)?;
    let json = json!({ "file": file.to_string_lossy(), "bytes": bytes });
    cli.print_result(&json, || format!("wrote {}", file.display()));
    terminal::print_stderr("It contains the hub's state. The hub's files, its .env and its key are not in it.");
    Ok(Exit::Done)
}

pub fn restore(cli: &Invocation, Args { file }: Args) -> Result<Exit> {
    let restored = cli.open_store()?.restore(&Caller::local(), &file)?;
    let approvals = restored.approvals_voided;
    let runs = restored.runs_stopped;
    let previous = restored.previous.display();
    let json = json!({ "approvals_voided": approvals, "runs_stopped": runs, "previous": previous.to_string() });
    let text = || format!("restored {}; approvals voided: {approvals}; runs stopped: {runs}", file.display());
    cli.print_result(&json, text);
    terminal::print_stderr(&format!(
        "Grants are as they were at the backup: see `hubrun people`. The previous state is saved in {previous}."
    ));
    Ok(Exit::Done)
}
