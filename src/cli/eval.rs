//! `hubrun eval`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, render, terminal};
use crate::error::{Error, Result};
use crate::eval::{self, EvalCase, EvalResult};
use crate::value::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// Only the cases with these names
    #[arg(value_name = "CASE")]
    cases: Vec<String>,
    /// Only the cases with this tag; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// Use this model in place of the agents' own
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    who: CallerArgs,
}

pub async fn run(cli: &Invocation, Args { cases: names, tag: tags, model, who }: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let all_cases = eval::load_cases(&cli.hub_root()?).into_iter().collect::<Result<_>>()?;
    let mut results = Vec::new();
    for case in select_cases(all_cases, &names, &tags)? {
        terminal::print_stderr(&terminal::escape_control_chars(&format!("· {}", case.name)));
        let unknown_references = case.unknown_references(hub.snapshot().catalog());
        for error in unknown_references {
            tracing::warn!("{error}");
        }
        results.push(case.run(&hub, &who.cli_caller(), model.clone()).await?);
    }
    let passed = results.iter().filter(|result| result.passed).count();
    cli.print_result(&json!(results), || {
        let rows: Vec<_> = results.iter().map(table_row).collect();
        let table = render::table(&rows, &["case", "result", "ms", "tools", "why"]);
        format!("{table}\n{passed} of {} passed", results.len())
    });
    Ok(if passed == results.len() { Exit::Done } else { Exit::Failed })
}

/// Returns the cases that have one of `names` and one of `tags`. An empty list matches every case.
fn select_cases(mut cases: Vec<EvalCase>, names: &[String], tags: &[String]) -> Result<Vec<EvalCase>> {
    if let Some(unknown) = names.iter().find(|name| cases.iter().all(|case| case.name != **name)) {
        let known = cases.iter().map(|case| &case.name);
        return Err(Error::invalid(format!("there is no eval \"{unknown}\"")).suggest(unknown, known));
    }
    if !names.is_empty() {
        cases.retain(|case| names.contains(&case.name));
    }
    if !tags.is_empty() {
        let is_selected = |case_tag: &String| tags.iter().any(|tag| tag.eq_ignore_ascii_case(case_tag));
        cases.retain(|case| case.tags.iter().any(is_selected));
    }
    if cases.is_empty() {
        return Err(
            Error::invalid("there are no evals to run").hint("an eval is a file evals/NAME.md with a `## Prompt`")
        );
    }
    Ok(cases)
}

fn table_row(result: &EvalResult) -> Value {
    let tools: Vec<_> = result.response.calls.iter().map(|call| &call.tool).collect();
    json!({
        "case": result.name,
        "result": if result.passed { "pass" } else { "FAIL" },
        "ms": result.duration_ms,
        "tools": tools,
        "why": result.failures,
    })
}
