//! `hubrun schedules`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, progress, run_outcome};
use crate::clock;
use crate::domain::{DefinitionKind, Flow, Schedule, Trigger, TriggerKind};
use crate::error::{Error, Result};
use crate::hub::{Hub, HubRequest};
use crate::value::{Value, json};

/// How many upcoming times are listed for each schedule.
const MAX_UPCOMING_TIMES: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    who: CallerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the schedules, with their next times
    #[command(after_help = "Example: hubrun schedules list --json")]
    List,
    /// Run a scheduled flow now, as its schedule would
    #[command(after_help = "Example: hubrun schedules run low-stock-report")]
    Run(FlowArgs),
    /// Pause a schedule, so that it starts no runs
    #[command(after_help = "Example: hubrun schedules pause low-stock-report")]
    Pause(FlowArgs),
    /// Resume a paused schedule, from its next time
    #[command(after_help = "Example: hubrun schedules resume low-stock-report")]
    Resume(FlowArgs),
}

#[derive(clap::Args)]
struct FlowArgs {
    /// The flow's name
    #[arg(id = "flow-name", value_name = "FLOW")]
    name: String,
}

struct ScheduledFlow<'a> {
    flow: &'a Flow,
    schedule: &'a Schedule,
}

pub async fn run(cli: &Invocation, Args { command, who }: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let snapshot = hub.snapshot();
    let flows = snapshot.catalog().flows.values();
    let scheduled: Vec<_> =
        flows.filter_map(|flow| Some(ScheduledFlow { flow, schedule: flow.schedule.as_ref()? })).collect();
    match command.unwrap_or(Command::List) {
        Command::List => list(cli, &hub, &scheduled),
        Command::Run(FlowArgs { name }) => run_now(cli, &hub, &who, find(&scheduled, &name)?.flow).await,
        Command::Pause(FlowArgs { name }) => set_paused(cli, &hub, &who, find(&scheduled, &name)?, true),
        Command::Resume(FlowArgs { name }) => set_paused(cli, &hub, &who, find(&scheduled, &name)?, false),
    }
}

fn find<'a>(scheduled: &'a [ScheduledFlow], name: &str) -> Result<&'a ScheduledFlow<'a>> {
    scheduled.iter().find(|entry| entry.flow.name == name).ok_or_else(|| {
        let names = scheduled.iter().map(|entry| &entry.flow.name);
        Error::denied(format!("no flow \"{name}\" has a schedule")).suggest(name, names)
    })
}

fn list(cli: &Invocation, hub: &Hub, scheduled: &[ScheduledFlow]) -> Result<Exit> {
    let rows = scheduled.iter().map(|entry| to_json(hub, entry)).collect::<Result<_>>()?;
    cli.print_table(rows, &["name", "schedule", "timezone", "run_as", "paused", "next"], "No flow has a schedule.");
    Ok(Exit::Done)
}

async fn run_now(cli: &Invocation, hub: &Hub, who: &CallerArgs, flow: &Flow) -> Result<Exit> {
    let tool = DefinitionKind::Flow.qualify(&flow.name);
    let request = HubRequest {
        observer: Some(progress::observer()),
        ..HubRequest::new(flow.unattended_caller(), &tool, json!({}))
    };
    let caller = who.cli_caller();
    let run = hub.run_flow(request.triggered_by(Trigger::new(TriggerKind::Schedule, clock::now()))).await?;
    run_outcome::prompt_and_print(cli, hub, &caller, run).await
}

fn set_paused(cli: &Invocation, hub: &Hub, who: &CallerArgs, entry: &ScheduledFlow, paused: bool) -> Result<Exit> {
    let name = &entry.flow.name;
    hub.store().pause_schedule(&who.cli_caller(), name, &entry.schedule.identity(), paused)?;
    let state = if paused { "paused" } else { "resumed" };
    cli.print_result(&to_json(hub, entry)?, || format!("the schedule of \"{name}\" is {state}"));
    Ok(Exit::Done)
}

fn to_json(hub: &Hub, ScheduledFlow { flow, schedule }: &ScheduledFlow) -> Result<Value> {
    let upcoming = schedule.upcoming(clock::now()).take(MAX_UPCOMING_TIMES);
    let next: Vec<_> = upcoming.map(|slot| schedule.format_slot(slot)).collect();
    Ok(json!({
        "name": flow.name,
        "schedule": schedule.text,
        "timezone": schedule.zone_name(),
        "run_as": flow.unattended_caller().name(),
        "paused": hub.store().is_paused(&flow.name)?,
        "next": next,
    }))
}
