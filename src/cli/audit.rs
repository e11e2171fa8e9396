//! `hubrun audit`.

use std::collections::HashSet;
use std::time::Duration;

use super::{Exit, Invocation, render, terminal};
use crate::clock::{self, Millis};
use crate::error::Result;
use crate::store::{AuditFilter, AuditRow, Store};
use crate::value::{self, Value};

const DEFAULT_LIMIT: usize = 50;
const PAGE: usize = 5000;
const FOLLOW_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// Only this caller's rows
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only this tool's rows
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only rows with this outcome
    #[arg(long, value_parser = AuditRow::OUTCOMES)]
    outcome: Option<String>,
    /// Only rows since a date or time (in UTC unless it has an offset), or from the last while, such as 2h
    #[arg(long, value_name = "WHEN", value_parser = value::parse_since)]
    since: Option<Millis>,
    /// At most this many rows [default: 50, or all with --format]
    #[arg(long)]
    limit: Option<usize>,
    /// Show the last rows oldest first, then each new one as it comes
    #[arg(long, short)]
    follow: bool,
    /// Export as JSON Lines or CSV
    #[arg(long, value_enum)]
    format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Jsonl,
    Csv,
}

pub async fn run(cli: &Invocation, Args { caller, tool, outcome, since, limit, follow, format }: Args) -> Result<Exit> {
    let (store, filter) = (cli.open_store()?, AuditFilter { caller, tool, outcome, since, before: None });
    if format == Some(Format::Csv) {
        terminal::print(&AuditRow::COLUMNS.join(","));
    }
    if follow {
        keep_following(&store, &filter, limit.unwrap_or(DEFAULT_LIMIT), format.or(cli.json.then_some(Format::Jsonl)))
            .await?;
    } else if format.is_some() {
        export(&store, filter, limit.unwrap_or(usize::MAX), format)?;
    } else {
        let rows = store.audit(&filter, limit.unwrap_or(DEFAULT_LIMIT))?;
        if rows.is_empty() && !cli.json {
            terminal::print_stderr("There are no such rows.");
        } else {
            cli.print_result(&rows.iter().map(AuditRow::to_json).collect(), || tree(&rows));
        }
    }
    Ok(Exit::Done)
}

/// Page by page, so that a log of any size takes little memory.
fn export(store: &Store, mut filter: AuditFilter, mut left: usize, format: Option<Format>) -> Result<()> {
    loop {
        let rows = store.audit(&filter, left.min(PAGE))?;
        if rows.is_empty() || !print(&rows, format) {
            return Ok(());
        }
        (left, filter.before) = (left - rows.len(), rows.last().map(|row| row.id.clone()));
    }
}

async fn keep_following(store: &Store, filter: &AuditFilter, limit: usize, format: Option<Format>) -> Result<()> {
    let mut cursor = None;
    store.new_audit_rows(filter, &mut cursor)?;
    let mut rows = store.audit(filter, limit)?;
    rows.reverse();
    // A row that came between those two reads is in both.
    let shown: HashSet<_> = rows.iter().map(|row| (row.id.clone(), row.outcome.clone())).collect();
    while rows.is_empty() || print(&rows, format) {
        tokio::time::sleep(FOLLOW_EVERY).await;
        rows = store.new_audit_rows(filter, &mut cursor)?;
        rows.retain(|row| !row.is_in_progress() && !shown.contains(&(row.id.clone(), row.outcome.clone())));
    }
    Ok(())
}

/// Whether anyone still reads.
fn print(rows: &[AuditRow], format: Option<Format>) -> bool {
    terminal::try_print(&match format {
        Some(Format::Jsonl) => rows.iter().map(|row| format!("{}\n", row.to_json())).collect(),
        Some(Format::Csv) => csv(rows),
        None => tree(rows),
    })
}

fn csv(rows: &[AuditRow]) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows.iter().map(AuditRow::to_json) {
        _ = writer.write_record(AuditRow::COLUMNS.map(|column| value::spreadsheet_cell(&row[column])));
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

fn tree(rows: &[AuditRow]) -> String {
    AuditRow::nest(rows).into_iter().map(|(row, depth)| line(row, depth)).collect()
}

fn line(row: &AuditRow, depth: usize) -> String {
    let short = |text: &str, width| render::cell(&Value::from(text), width);
    let agent = row.agent.as_ref().map(|agent| format!(" as {agent}")).unwrap_or_default();
    let who = short(&format!("{}@{}{agent}", row.caller, row.surface), 60);
    let branch = if depth == 0 { String::new() } else { format!("{}└ ", "  ".repeat(depth - 1)) };
    let reason = row.reason.as_ref().map(|reason| format!("  ({})", short(reason, 160))).unwrap_or_default();
    let (time, outcome, took) = (clock::format(row.time), &row.outcome, row.duration_ms);
    format!(
        "{time}  {outcome:9} {took:>8.1} ms  {who:20} {branch}{} {}{reason}\n",
        short(&row.tool, 70),
        short(&row.args, 100)
    )
}
