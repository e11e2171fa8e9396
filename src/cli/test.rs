//! `hubrun test`.

use std::path::Path;
use std::time::Duration;

use super::terminal::{self, Severity, Style};
use super::{Exit, Invocation};
use crate::error::{Error, Result};
use crate::load::watch::FileWatcher;
use crate::testing::{self, TestResult};
use crate::value::json;

#[derive(clap::Args)]
pub struct Args {
    /// Only the tests with this text in their name or their file's
    #[arg(value_name = "TEXT")]
    filter: Option<String>,
    /// Run them again on every save, until Ctrl-C
    #[arg(long)]
    watch: bool,
}

pub async fn run(cli: &Invocation, Args { filter, watch }: Args) -> Result<Exit> {
    let root = cli.hub_root()?;
    let filter = filter.unwrap_or_default().trim_start_matches("./").to_lowercase();
    if !watch {
        return run_once(cli, &root, &filter).await;
    }
    let mut watcher = FileWatcher::new(|_| true);
    loop {
        watcher.set_folders(&testing::watched_folders(&root).collect());
        if let Err(error) = run_once(cli, &root, &filter).await {
            terminal::print_diagnostic(Severity::Error, &error);
        }
        terminal::print_stderr(&terminal::colorize(Style::Dim, "Waiting for a save.\n"));
        while !watcher.wait_for_change(Duration::from_secs(3600)).await {}
    }
}

/// `filter` must be in lower case.
async fn run_once(cli: &Invocation, root: &Path, filter: &str) -> Result<Exit> {
    let mut tests = testing::find_tests(root).await?;
    tests.retain(|test| test.file.to_lowercase().contains(filter) || test.name.to_lowercase().contains(filter));
    if tests.is_empty() {
        let message =
            if filter.is_empty() { "the hub has no tests" } else { "no test's name or file contains that text" };
        return Err(Error::invalid(message)
            .hint("tests are in tests/*_test.lua, as test(\"what it shows\", function(desk) ... end)"));
    }
    let mut results = Vec::new();
    for test in tests {
        let result = test.run(root).await?;
        if !cli.json {
            terminal::print(&format_result(&result));
        }
        results.push(result);
    }
    let failed = results.iter().filter(|result| !result.passed).count();
    let passed = results.len() - failed;
    cli.print_result(&json!(results), || format!("\n{passed} passed, {failed} failed"));
    Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
}

fn format_result(result: &TestResult) -> String {
    let status = if result.passed { "ok  " } else { "FAIL" };
    let error = result.error.as_deref().unwrap_or_default();
    let indented_error: String = error.lines().map(|line| format!("     {line}\n")).collect();
    format!("{status} {}: {}\n{indented_error}", result.file, result.name)
}
