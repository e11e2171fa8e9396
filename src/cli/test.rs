//! `hubrun test`.

use std::path::Path;
use std::time::Duration;

use super::terminal::{self, Severity, Style};
use super::{Exit, Invocation};
use crate::error::{Error, Result};
use crate::load::watch::Watcher;
use crate::testing::runner;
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
    let (root, filter) = (cli.hub_root()?, filter.unwrap_or_default().trim_start_matches("./").to_lowercase());
    if !watch {
        return run_once(cli, &root, &filter).await;
    }
    let mut watcher = Watcher::new(|_| true);
    loop {
        watcher.cover(&runner::folders(&root).collect());
        if let Err(error) = run_once(cli, &root, &filter).await {
            terminal::print_diagnostic(Severity::Error, &error);
        }
        terminal::print_stderr(&terminal::colorize(Style::Dim, "Waiting for a save.\n"));
        while !watcher.changed(Duration::from_secs(3600)).await {}
    }
}

async fn run_once(cli: &Invocation, root: &Path, filter: &str) -> Result<Exit> {
    let (mut found, mut verdicts) = (runner::find(root).await?, Vec::new());
    found.retain(|test| [&test.file, &test.name].iter().any(|text| text.to_lowercase().contains(filter)));
    if found.is_empty() {
        return Err(Error::invalid(if filter.is_empty() { "the hub has no tests" } else { "no test has that text" })
            .hint("tests are in tests/*_test.lua, as test(\"what it shows\", function(desk) ... end)"));
    }
    for test in found {
        let verdict = test.run(root).await?;
        if !cli.json {
            let mark = if verdict.passed { "ok  " } else { "FAIL" };
            let why: String =
                verdict.error.iter().flat_map(|why| why.lines()).map(|line| format!("     {line}\n")).collect();
            terminal::print(&format!("{mark} {}: {}\n{why}", verdict.file, verdict.name));
        }
        verdicts.push(verdict);
    }
    let failed = verdicts.iter().filter(|verdict| !verdict.passed).count();
    cli.print_result(&json!(verdicts), || format!("\n{} passed, {failed} failed", verdicts.len() - failed));
    Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
}
