//! `hubrun flow`.

use super::arguments::ToolArguments;
use super::caller_args::CallerArgs;
use super::{Exit, Invocation, progress, release_hub, run_outcome, tools};
use crate::domain::{Caller, DefinitionKind};
use crate::error::Result;
use crate::hub::{Hub, HubRequest};

const RELEASE_HINT: &str =
    "the built-in one is used only where there is no hub; `hubrun init --template release DIR` writes a copy";

#[derive(clap::Args)]
pub struct Args {
    /// The flow to run; with none, they are listed
    #[arg(id = "flow-name", value_name = "FLOW")]
    pub name: Option<String>,
    #[command(flatten)]
    arguments: ToolArguments,
    #[command(flatten)]
    who: CallerArgs,
}

pub async fn run(cli: &Invocation, Args { name, arguments, who }: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let caller = who.cli_caller();
    let Some(name) = name else { return list(cli, &hub, &caller) };
    let tool = DefinitionKind::Flow.qualify(&name);
    let args = arguments.read(&hub, &caller, &tool).await?;
    let request = HubRequest {
        observer: Some(progress::observer()),
        dry_run: arguments.dry_run,
        ..HubRequest::new(caller.clone(), &tool, args)
    };
    let is_missing_release_flow = name == release_hub::FLOW && !hub.snapshot().catalog().flows.contains_key(&name);
    match hub.run_flow(request).await {
        Ok(run) => run_outcome::prompt_and_print(cli, &hub, &caller, run).await,
        Err(error) if is_missing_release_flow => Err(error.hint(RELEASE_HINT)),
        Err(error) => Err(error),
    }
}

fn list(cli: &Invocation, hub: &Hub, caller: &Caller) -> Result<Exit> {
    let mut rows = Vec::new();
    for mut tool in tools::callable_tools(hub, caller)? {
        if let Some(flow_name) = DefinitionKind::Flow.unqualify(&tool.name) {
            tool.name = flow_name.to_owned();
            rows.push(tool.to_json());
        }
    }
    cli.print_table(rows, &["name", "source", "description"], "This caller cannot run any flow.");
    Ok(Exit::Done)
}
