//! `hubrun key rotate`.

use super::{Exit, Invocation, terminal};
use crate::domain::Caller;
use crate::error::Result;
use crate::load;
use crate::secrets::{KEY_VARIABLE, NEW_KEY_VARIABLE};
use crate::value::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Encrypt the hub's secrets with the key in HUBRUN_NEW_KEY; stop its servers first
    #[command(after_help = "Example: HUBRUN_NEW_KEY=$(cat new-key) hubrun key rotate")]
    Rotate,
}

pub fn run(cli: &Invocation, Command::Rotate: Command) -> Result<Exit> {
    let root = cli.hub_root()?;
    let new_key = load::new_key(&root)?;
    let store = load::new_store(&root)?;
    let result = store.rotate_key(&Caller::local(), &new_key);
    store.close()?;
    let report = result?;

    let (reencrypted, unreadable) = (report.reencrypted, report.unreadable);
    let json = json!({ "rotated": !report.was_current, "reencrypted": reencrypted, "unreadable": unreadable });
    let outcome = if report.was_current { "the hub already has the new key" } else { "rotated the key" };
    cli.print_result(&json, || format!("{outcome}; values encrypted again: {reencrypted}"));
    if unreadable > 0 {
        terminal::print_warning(&format!("values that neither key opens, which are unchanged: {unreadable}"));
    }
    terminal::print_stderr(&format!(
        "Set {KEY_VARIABLE} to the value of {NEW_KEY_VARIABLE}, in the environment of every process of this hub.\n\
         Keep the old key for as long as you keep backups from before now."
    ));
    Ok(Exit::Done)
}
