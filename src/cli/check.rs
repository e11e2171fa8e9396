//! `hubrun check`.

use super::terminal::{self, Severity};
use super::{Exit, Invocation};
use crate::error::{Error, Result};
use crate::process::workers;
use crate::value::{Value, json};

pub async fn run(cli: &Invocation) -> Result<Exit> {
    let (hub, mut errors) = cli.open_hub_with_errors().await?;
    let diagnostics = hub.diagnostics();
    let api_diagnostics = hub.api_diagnostics().await;
    let model_warnings = hub.model_warnings();
    let snapshot = hub.snapshot();
    errors.extend(diagnostics.file_errors);
    let every_file_loads = errors.is_empty();
    let (unknown_names, unused_files) = workers::run(move || Ok((hub.unknown_names(), hub.unused_files()))).await?;
    errors.extend(unknown_names);

    let mut reference_errors = [diagnostics.errors, api_diagnostics.errors].concat();
    reference_errors.retain(|error| !errors.contains(error));
    for case in crate::eval::load_cases(&cli.hub_root()?) {
        match case {
            Ok(case) => reference_errors.extend(case.unknown_references(snapshot.catalog())),
            Err(error) => errors.push(error),
        }
    }
    // A name that seems to be unknown may be declared in a file that does not load, so those errors come first.
    sort_by_location(&mut errors);
    sort_by_location(&mut reference_errors);
    for error in reference_errors {
        errors.push(if every_file_loads {
            error
        } else {
            error.hint("an error above may be the cause; fix that first")
        });
    }
    errors.dedup();
    let catalog_warnings = snapshot.catalog().warnings_for_check();
    let warnings = [
        diagnostics.warnings,
        diagnostics.disabled,
        api_diagnostics.warnings,
        catalog_warnings,
        model_warnings,
        unused_files,
    ]
    .concat();

    print_report(cli, &errors, &warnings, snapshot.files.len());
    Ok(if errors.is_empty() { Exit::Done } else { Exit::Failed })
}

fn sort_by_location(errors: &mut [Error]) {
    errors.sort_by(|a, b| (a.location(), a.message()).cmp(&(b.location(), b.message())));
}

fn print_report(cli: &Invocation, errors: &[Error], warnings: &[Error], file_count: usize) {
    if cli.json {
        terminal::print_json(&json!({
            "ok": errors.is_empty(),
            "errors": errors.iter().map(to_json).collect::<Value>(),
            "warnings": warnings.iter().map(to_json).collect::<Value>(),
        }));
        return;
    }
    for error in errors {
        terminal::print_diagnostic(Severity::Error, &format_args!("{error}\n"));
    }
    for warning in warnings {
        terminal::print_warning(&format_args!("{warning}\n"));
    }
    let summary = if errors.is_empty() {
        format!("ok: {}", pluralize(file_count, "file"))
    } else {
        pluralize(errors.len(), "error")
    };
    terminal::print(&format!("{summary}, {}", pluralize(warnings.len(), "warning")));
}

fn pluralize(count: usize, noun: &str) -> String {
    let suffix = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{suffix}")
}

fn to_json(diagnostic: &Error) -> Value {
    let location = diagnostic.location();
    json!({
        "message": diagnostic.message(),
        "file": location.map(|location| &location.file),
        "line": location.and_then(|location| location.line),
        "hints": diagnostic.hints(),
    })
}
