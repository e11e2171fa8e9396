//! `hubrun signal`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, conversations, progress, run_outcome};
use crate::error::{Error, Result};
use crate::value::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// The key that a `job.wait` names
    key: String,
    /// The value that the wait gives, as JSON
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    #[command(flatten)]
    who: CallerArgs,
}

pub async fn run(cli: &Invocation, Args { key, args, who }: Args) -> Result<Exit> {
    let value: Value = serde_json::from_str(args.as_deref().unwrap_or("{}")).map_err(|error| {
        Error::invalid(format!("--args is not JSON: see column {}", error.column()))
            .hint(r#"for example --args '{"status": "settled"}'"#)
    })?;
    let hub = cli.open_hub().await?;
    let run_id = hub.signal(&who.cli_caller(), &key, &value, None)?;
    cli.print_result(&json!({ "key": key, "run": run_id }), || match &run_id {
        Some(id) => format!("run {id} got the signal"),
        None => "no run waits for the signal, so it is kept for 7 days".into(),
    });
    let Some(id) = run_id.filter(|_| !hub.store().has_server()) else { return Ok(Exit::Done) };
    let run = hub.resume_run(&id, Some(progress::observer())).await?;
    run_outcome::print_pending_approval(hub.store(), run.approval());
    // The signal was sent, whatever became of the run. Another exit code would invite sending it again.
    run_outcome::print(cli, &run);
    hub.resume_dependents(&run).await?;
    conversations::resume_due(cli, hub.store(), None).await.map(|()| Exit::Done)
}
