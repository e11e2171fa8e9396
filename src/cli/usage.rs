//! `hubrun usage`.

use super::{Exit, Invocation};
use crate::clock::Millis;
use crate::error::Result;
use crate::store::UsageGroup;
use crate::value::{self, json};

#[derive(clap::Args)]
pub struct Args {
    /// What to add the tokens up by
    #[arg(long, value_enum, ignore_case = true, default_value = "caller")]
    by: UsageGroup,
    /// Only since then: a duration such as 2h, or a time in UTC
    #[arg(long, value_name = "WHEN", value_parser = value::parse_since)]
    since: Option<Millis>,
}

pub fn run(cli: &Invocation, Args { by, since }: Args) -> Result<Exit> {
    let totals = cli.open_store()?.token_usage(by, since.unwrap_or(Millis::MIN))?;
    let rows = totals.iter().map(|total| json!(total)).collect();
    cli.print_table(rows, &["name", "input_tokens", "output_tokens"], "No tokens have been used.");
    Ok(Exit::Done)
}
