//! `hubrun check`.

use super::terminal::{self, Severity};
use super::{Exit, Invocation};
use crate::error::{Error, Result};
use crate::process::workers;
use crate::value::{Value, json};

pub async fn run(cli: &Invocation) -> Result<Exit> {
    let (hub, mut errors) = cli.open_hub_with_errors().await?;
    let (mut review, snapshot) = (hub.diagnostics(), hub.snapshot());
    let loads = errors.is_empty();
    errors.extend(workers::run(move || Ok(hub.unknown_names())).await?);
    for case in crate::eval::cases(&cli.hub_root()?) {
        case.map(|case| review.faults.extend(case.dangling(snapshot.catalog())))
            .unwrap_or_else(|error| errors.push(error));
    }
    // While a file does not load, a name that seems to point at nothing may be declared in it.
    let doubt = |fault: Error| if loads { fault } else { fault.hint("or it is in a file that does not load") };
    errors.extend(review.faults.into_iter().map(doubt));
    errors.sort_by(|a, b| (a.location(), a.message()).cmp(&(b.location(), b.message())));
    errors.dedup();
    let warnings = [review.warnings, review.disabled, snapshot.catalog().long_names()].concat();

    if !cli.json {
        errors.iter().for_each(|error| terminal::print_diagnostic(Severity::Error, &format_args!("{error}\n")));
        warnings.iter().for_each(|warning| terminal::print_diagnostic(Severity::Warning, &format_args!("{warning}\n")));
    }
    let report = json!({
        "ok": errors.is_empty(),
        "errors": errors.iter().map(to_json).collect::<Value>(),
        "warnings": warnings.iter().map(to_json).collect::<Value>(),
    });
    cli.print_result(&report, || {
        let count = |count: usize, what: &str| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        let verdict = if errors.is_empty() {
            format!("ok: {}", count(snapshot.files.len(), "file"))
        } else {
            count(errors.len(), "error")
        };
        format!("{verdict}, {}", count(warnings.len(), "warning"))
    });
    Ok(if errors.is_empty() { Exit::Done } else { Exit::Failed })
}

fn to_json(problem: &Error) -> Value {
    let location = problem.location();
    json!({
        "message": problem.message(),
        "file": location.map(|location| &location.file),
        "line": location.and_then(|location| location.line),
        "hints": problem.hints(),
    })
}
