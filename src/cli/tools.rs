//! `hubrun tools`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation};
use crate::domain::{Caller, ListedTool};
use crate::error::Result;
use crate::hub::Hub;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    who: CallerArgs,
}

pub async fn run(cli: &Invocation, args: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let caller = args.who.cli_caller();
    hub.snapshot_for(&caller).await_connectors(&caller).await;
    let rows = callable_tools(&hub, &caller)?.iter().map(ListedTool::to_json).collect();
    cli.print_table(rows, &["name", "scope", "source", "description"], "This caller cannot call any tool.");
    Ok(Exit::Done)
}

/// Fails if the caller's agent does not exist, since an empty list would hide the typo.
pub fn callable_tools(hub: &Hub, caller: &Caller) -> Result<Vec<ListedTool>> {
    let snapshot = hub.snapshot_for(caller);
    snapshot.gate().policy(caller).check_scopes()?;
    Ok(snapshot.list(caller))
}
