//! `hubrun doctor`.

use super::{Exit, Invocation};
use crate::doctor::{self, CheckStatus, Finding};
use crate::error::Result;

const STATUS_WIDTH: usize = 8;
const CHECK_WIDTH: usize = 12;

pub async fn run(cli: &Invocation) -> Result<Exit> {
    let findings = doctor::run_checks(&cli.hub_root()?).await?;
    let json = findings.iter().map(Finding::to_json).collect();
    cli.print_result(&json, || findings.iter().map(format_finding).collect());
    let has_failure = findings.iter().any(|finding| finding.status == CheckStatus::Failed);
    Ok(if has_failure { Exit::Failed } else { Exit::Done })
}

fn format_finding(Finding { check, status, details }: &Finding) -> String {
    let status = status.as_str();
    let indent = " ".repeat(STATUS_WIDTH + CHECK_WIDTH);
    let details = details.to_string().replace('\n', &format!("\n{indent}"));
    format!("{status:STATUS_WIDTH$}{check:CHECK_WIDTH$}{details}\n")
}
