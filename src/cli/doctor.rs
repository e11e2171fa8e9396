//! `hubrun doctor`.

use super::{Exit, Invocation};
use crate::doctor::{self, Finding};
use crate::error::Result;

pub async fn run(cli: &Invocation) -> Result<Exit> {
    let findings = doctor::examine(&cli.hub_root()?).await?;
    let line = |Finding { check, status, about }: &Finding| {
        format!("{status:8}{check:12}{}\n", about.to_string().replace('\n', &format!("\n{:20}", "")))
    };
    cli.print_result(&findings.iter().map(Finding::to_json).collect(), || findings.iter().map(line).collect());
    Ok(if findings.iter().any(|finding| finding.status == "failed") { Exit::Failed } else { Exit::Done })
}
