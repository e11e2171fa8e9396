//! `hubrun eval`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, render, terminal};
use crate::error::{Error, Result};
use crate::eval;
use crate::value::json;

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

pub async fn run(cli: &Invocation, Args { cases: names, tag, model, who }: Args) -> Result<Exit> {
    let (hub, mut cases) =
        (cli.open_hub().await?, eval::cases(&cli.hub_root()?).into_iter().collect::<Result<Vec<_>>>()?);
    if let Some(unknown) = names.iter().find(|name| cases.iter().all(|case| case.name != **name)) {
        let known = cases.iter().map(|case| &case.name);
        return Err(Error::invalid(format!("there is no eval \"{unknown}\"")).suggest(unknown, known));
    }
    let has_tag = |own: &String| tag.iter().any(|wanted| wanted.eq_ignore_ascii_case(own));
    cases.retain(|case| {
        (names.is_empty() || names.contains(&case.name)) && (tag.is_empty() || case.tags.iter().any(has_tag))
    });
    if cases.is_empty() {
        return Err(Error::invalid("there is no such eval").hint("an eval is a file evals/NAME.md with a `## Prompt`"));
    }
    let (mut rows, mut passed) = (Vec::new(), 0);
    for case in &cases {
        terminal::print_stderr(&terminal::escape_control_chars(&format!("· {}", case.name)));
        case.dangling(hub.snapshot().catalog()).iter().for_each(|name| tracing::warn!("{name}"));
        let verdict = case.run(&hub, &who.cli_caller(), model.clone()).await?;
        passed += usize::from(verdict.passed);
        rows.push(json!(verdict));
    }
    cli.print_result(&json!(rows), || {
        let line = |row: &crate::value::Value| {
            let tools: Vec<_> = row["calls"].as_array().into_iter().flatten().map(|call| &call["tool"]).collect();
            let result = if row["passed"] == true { "pass" } else { "FAIL" };
            json!({ "case": row["name"], "result": result, "ms": row["duration_ms"], "tools": tools, "why": row["failures"] })
        };
        let table = render::table(&rows.iter().map(line).collect::<Vec<_>>(), &["case", "result", "ms", "tools", "why"]);
        format!("{table}\n{passed} of {} passed", rows.len())
    });
    Ok(if passed == rows.len() { Exit::Done } else { Exit::Failed })
}
