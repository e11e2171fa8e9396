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
    let (hub, caller) = (cli.open_hub().await?, args.who.cli_caller());
    hub.snapshot_for(&caller).await_connectors(&caller).await;
    let tools = listed(&hub, &caller)?;
    cli.print_table(
        tools.iter().map(ListedTool::to_json).collect(),
        &["name", "scope", "source", "description"],
        "This caller can call nothing.",
    );
    Ok(Exit::Done)
}

/// An agent that does not exist is an error here, where an empty list would hide the slip.
pub fn listed(hub: &Hub, caller: &Caller) -> Result<Vec<ListedTool>> {
    let snapshot = hub.snapshot_for(caller);
    snapshot.gate().policy(caller).check_scopes().map(|()| snapshot.list(caller))
}
