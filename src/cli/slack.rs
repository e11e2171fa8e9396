//! `hubrun slack manifest`.

use super::{Exit, Invocation};
use crate::error::Result;
use crate::messaging;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the manifest from which Slack creates the hub's app
    #[command(after_help = "Example: hubrun slack manifest")]
    Manifest,
}

pub async fn run(cli: &Invocation, Command::Manifest: Command) -> Result<Exit> {
    let manifest = messaging::slack_manifest(&cli.open_hub().await?.snapshot().catalog().settings);
    cli.print_result(&manifest, || format!("{manifest:#}"));
    Ok(Exit::Done)
}
