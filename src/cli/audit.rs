//! `hubrun audit`.

use std::collections::HashSet;
use std::time::Duration;

use super::{Exit, Invocation, render, terminal};
use crate::clock::{self, Millis};
use crate::error::Result;
use crate::store::{AuditFilter, AuditRow, Store};
use crate::value::{self, Value};

const DEFAULT_LIMIT: usize = 50;
const PAGE_SIZE: usize = 5000;
const POLL_INTERVAL: Duration = Duration::from_millis(200);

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
    /// Only rows since a date or time (in UTC unless it has an offset), or within a recent period, such as 2h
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
    format: Option<ExportFormat>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ExportFormat {
    Jsonl,
    Csv,
}

pub async fn run(cli: &Invocation, args: Args) -> Result<Exit> {
    let Args { caller, tool, outcome, since, limit, follow, format } = args;
    let store = cli.open_store()?;
    let filter = AuditFilter { caller, tool, outcome, since, before: None };
    if format == Some(ExportFormat::Csv) {
        terminal::print(&AuditRow::COLUMNS.join(","));
    }
    if follow {
        let format = format.or(cli.json.then_some(ExportFormat::Jsonl));
        follow_log(&store, &filter, limit.unwrap_or(DEFAULT_LIMIT), format).await?;
    } else if let Some(format) = format {
        export(&store, filter, limit.unwrap_or(usize::MAX), format)?;
    } else {
        let rows = store.audit_rows(&filter, limit.unwrap_or(DEFAULT_LIMIT))?;
        if rows.is_empty() && !cli.json {
            terminal::print_stderr("No rows match.");
        } else {
            cli.print_result(&rows.iter().map(AuditRow::to_json).collect(), || format_tree(&rows));
        }
    }
    Ok(Exit::Done)
}

/// Reads one page at a time, so that a log of any size takes little memory.
fn export(store: &Store, mut filter: AuditFilter, limit: usize, format: ExportFormat) -> Result<()> {
    let mut remaining = limit;
    loop {
        let rows = store.audit_rows(&filter, remaining.min(PAGE_SIZE))?;
        if rows.is_empty() || !try_print_rows(&rows, Some(format)) {
            return Ok(());
        }
        remaining -= rows.len();
        filter.before = rows.last().map(|row| row.id.clone());
    }
}

/// Prints the latest rows, then each new one, until stdout is closed.
async fn follow_log(store: &Store, filter: &AuditFilter, limit: usize, format: Option<ExportFormat>) -> Result<()> {
    let mut cursor = None;
    store.new_audit_rows(filter, &mut cursor)?;
    let mut rows = store.audit_rows(filter, limit)?;
    rows.reverse();
    // A row that was written between those two reads would otherwise be printed twice.
    let row_key = |row: &AuditRow| (row.id.clone(), row.outcome.clone());
    let already_printed: HashSet<_> = rows.iter().map(row_key).collect();
    loop {
        if !rows.is_empty() && !try_print_rows(&rows, format) {
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        rows = store.new_audit_rows(filter, &mut cursor)?;
        rows.retain(|row| !row.is_in_progress() && !already_printed.contains(&row_key(row)));
    }
}

/// Returns whether stdout is still open.
fn try_print_rows(rows: &[AuditRow], format: Option<ExportFormat>) -> bool {
    let text = match format {
        Some(ExportFormat::Jsonl) => rows.iter().map(|row| format!("{}\n", row.to_json())).collect(),
        Some(ExportFormat::Csv) => AuditRow::to_csv(rows.iter().map(AuditRow::to_json)),
        None => format_tree(rows),
    };
    terminal::try_print(&text)
}

/// Indents each nested call under its parent.
fn format_tree(rows: &[AuditRow]) -> String {
    AuditRow::nest(rows).into_iter().map(|(row, depth)| format_row(row, depth)).collect()
}

fn format_row(row: &AuditRow, depth: usize) -> String {
    let truncate = |text: &str, width| render::cell(&Value::from(text), width);
    let time = clock::format(row.time);
    let outcome = &row.outcome;
    let duration_ms = row.duration_ms;
    let agent = row.agent.as_ref().map(|agent| format!(" as {agent}")).unwrap_or_default();
    let caller = truncate(&format!("{}@{}{agent}", row.caller, row.surface), 60);
    let indent = if depth == 0 { String::new() } else { format!("{}└ ", "  ".repeat(depth - 1)) };
    let tool = truncate(&row.tool, 70);
    let args = truncate(&row.args, 100);
    let reason = row.reason.as_ref().map(|reason| format!("  ({})", truncate(reason, 160))).unwrap_or_default();
    format!("{time}  {outcome:9} {duration_ms:>8.1} ms  {caller:20} {indent}{tool} {args}{reason}\n")
}
