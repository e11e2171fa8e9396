//! `hubrun call`.

use super::arguments::ToolArguments;
use super::caller_args::CallerArgs;
use super::{Exit, Invocation, elicitor, progress, run_outcome, terminal};
use crate::domain::{DefinitionKind, Output};
use crate::error::Result;
use crate::hub::HubRequest;

#[derive(clap::Args)]
pub struct Args {
    /// The tool's name
    tool: String,
    #[command(flatten)]
    arguments: ToolArguments,
    #[command(flatten)]
    who: CallerArgs,
}

pub async fn run(cli: &Invocation, Args { tool, arguments, who }: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let caller = who.cli_caller();
    let args = arguments.read(&hub, &caller, &tool).await?;
    let request = HubRequest {
        observer: Some(progress::observer()),
        dry_run: arguments.dry_run,
        kind: DefinitionKind::of(&tool).listed_as(),
        elicitor: elicitor::for_terminal(&hub),
        ..HubRequest::new(caller, &tool, args)
    };
    let output = match hub.request(request).await {
        Ok(output) => output,
        Err(error) => {
            run_outcome::print_pending_approval(hub.store(), error.approval());
            return Err(error);
        }
    };
    if cli.json {
        terminal::print_json(&Output::report(Ok(output)));
    } else {
        terminal::print(&output.text());
    }
    Ok(Exit::Done)
}
