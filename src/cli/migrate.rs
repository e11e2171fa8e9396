//! `hubrun migrate`.

use super::{Exit, Invocation, terminal};
use crate::domain::Caller;
use crate::error::Result;
use crate::load::{self, DATABASE_URL_VARIABLE};
use crate::secrets::{EncryptionKey, KEY_VARIABLE};
use crate::store::DatabaseUrl;
use crate::value::json;

#[derive(clap::Args)]
pub struct Args {
    /// A database that no hub has used, as postgres://USER:PASSWORD@HOST:PORT/DATABASE
    url: String,
}

pub fn run(cli: &Invocation, Args { url }: Args) -> Result<Exit> {
    let url = DatabaseUrl::parse(&url)?;
    let moved = load::sqlite_store(&cli.hub_root()?)?.move_to_postgres(&Caller::local(), url)?;
    let (address, runs, approvals) = (moved.address, moved.open_runs, moved.pending_approvals);
    let json = json!({ "database": address, "open_runs": runs, "pending_approvals": approvals });
    cli.print_result(&json, || {
        format!("copied the state to {address}; open runs: {runs}; pending approvals: {approvals}")
    });
    let key = match EncryptionKey::file().filter(|file| file.exists() && std::env::var_os(KEY_VARIABLE).is_none()) {
        Some(file) => format!("the text of {}", file.display()),
        None => "the hub's key, or to a new one if it has none".to_owned(),
    };
    terminal::print_stderr(&format!(
        "Set {DATABASE_URL_VARIABLE} to that URL and {KEY_VARIABLE} to {key}, wherever the hub runs.\n\
         The SQLite file is unchanged. Do not start the hub on it again: its open runs would run twice."
    ));
    Ok(Exit::Done)
}
