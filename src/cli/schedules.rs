//! `hubrun schedules`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, flow, progress};
use crate::clock;
use crate::domain::{DefinitionKind, Flow, Schedule};
use crate::error::{Error, Result};
use crate::hub::{Hub, Request};
use crate::store::AuditRow;
use crate::value::{Value, json};

const TIMES_SHOWN: usize = 3;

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
    Run(Named),
    /// Start no run until it is resumed
    #[command(after_help = "Example: hubrun schedules pause low-stock-report")]
    Pause(Named),
    /// Go on from the next slot
    #[command(after_help = "Example: hubrun schedules resume low-stock-report")]
    Resume(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The flow's name
    #[arg(id = "flow-name", value_name = "FLOW")]
    name: String,
}

pub async fn run(cli: &Invocation, Args { command, who }: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let snapshot = hub.snapshot();
    let all: Vec<_> =
        snapshot.catalog().flows.values().filter_map(|flow| Some((&**flow, flow.schedule.as_ref()?))).collect();
    let find = |Named { name }: Named| {
        let unknown = || {
            Error::denied(format!("no flow \"{name}\" has a schedule"))
                .suggest(&name, all.iter().map(|(flow, _)| &flow.name))
        };
        all.iter().copied().find(|(flow, _)| flow.name == name).ok_or_else(unknown)
    };
    let (named, paused) = match command.unwrap_or(Command::List) {
        Command::List => {
            let rows = all.iter().map(|(flow, schedule)| describe(&hub, flow, schedule)).collect::<Result<_>>()?;
            cli.print_table(
                rows,
                &["name", "schedule", "timezone", "run_as", "paused", "next"],
                "No flow has a schedule.",
            );
            return Ok(Exit::Done);
        }
        Command::Run(named) => {
            let (flow, _) = find(named)?;
            let tool = DefinitionKind::Flow.qualify(&flow.name);
            let request = Request {
                observer: Some(progress::observer()),
                ..Request::new(flow.unattended_caller(), &tool, json!({}))
            };
            return flow::see_through(cli, &hub, &who.cli_caller(), hub.run_flow(request).await?).await;
        }
        Command::Pause(named) => (named, true),
        Command::Resume(named) => (named, false),
    };
    let ((flow, schedule), store) = (find(named)?, hub.store());
    store.schedule(&flow.name, &schedule.identity())?;
    store.pause_schedule(&flow.name, paused)?;
    store.record_now(&AuditRow::action(
        &who.cli_caller(),
        if paused { "schedule-pause" } else { "schedule-resume" },
        json!({ "flow": flow.name }),
    ))?;
    cli.print_result(&describe(&hub, flow, schedule)?, || {
        format!("the schedule of \"{}\" is {}", flow.name, if paused { "paused" } else { "resumed" })
    });
    Ok(Exit::Done)
}

fn describe(hub: &Hub, flow: &Flow, schedule: &Schedule) -> Result<Value> {
    let next: Vec<_> = schedule.upcoming(clock::now()).take(TIMES_SHOWN).map(|slot| schedule.show(slot)).collect();
    Ok(json!({
        "name": flow.name,
        "schedule": schedule.text,
        "timezone": schedule.zone_name(),
        "run_as": flow.unattended_caller().name(),
        "paused": hub.store().is_paused(&flow.name)?,
        "next": next,
    }))
}
