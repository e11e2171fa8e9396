//! `hubrun diff`.

use super::{Exit, Invocation};
use crate::diff::{self, Change};
use crate::error::Result;
use crate::value::json;

#[derive(clap::Args)]
pub struct Args {
    /// A branch, tag or commit of the git repository that the hub is in
    #[arg(value_name = "REF")]
    git_ref: String,
    /// Exit with 1 if access widens
    #[arg(long)]
    check: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub async fn run(cli: &Invocation, Args { git_ref, check, markdown }: Args) -> Result<Exit> {
    let changes = diff::compare(&cli.hub_root()?, &git_ref).await?;
    let widens = changes.iter().any(|change| change.widens);
    cli.print_result(&json!({ "widens": widens, "changes": changes }), || render(&changes, markdown));
    Ok(if check && widens { Exit::Failed } else { Exit::Done })
}

fn render(changes: &[Change], markdown: bool) -> String {
    if changes.is_empty() {
        return "Nothing changes in effect.".into();
    }
    let section = |title: &str, widens: bool| {
        let bullet = if markdown { "- " } else { "  " };
        let matching = changes.iter().filter(|change| change.widens == widens);
        let lines: String = matching.map(|change| format!("{bullet}{}\n", change.sentence())).collect();
        let heading = if markdown { format!("### {title}\n\n") } else { format!("{title}:\n") };
        (!lines.is_empty()).then(|| heading + lines.as_str())
    };
    let widening = section("Access widens", true).unwrap_or_else(|| "Access does not widen.\n".into());
    [Some(widening), section("Other changes", false)].into_iter().flatten().collect::<Vec<_>>().join("\n")
}
