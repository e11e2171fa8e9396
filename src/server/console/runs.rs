//! `/runs`: runs with their steps, and resuming or cancelling one.

use axum::extract::{Path, Query};

use super::page::{ErrorPage, PageResult};
use super::user::{ConsoleUser, FormFields, PostedForm};
use crate::error::{Error, ErrorKind};
use crate::store::{Run, UnknownStepAction};
use crate::value::{Value, json};

const PAGE_SIZE: u32 = 100;

pub async fn list(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let status = query.optional("status");
    let runs = user.hub.store().runs(None, status.as_deref(), user.permissions().visible_name(), PAGE_SIZE)?;
    let runs: Value = runs.iter().map(Run::to_json).collect();
    user.render("runs", json!({ "runs": runs, "status": query.get("status") }))
}

/// Fails with 404 if the run does not exist, or if the user may not see it.
fn visible_report(user: &ConsoleUser, id: &str) -> Result<Value, ErrorPage> {
    user.hub.store().run_report_for(&user.permissions(), id).map_err(ErrorPage::not_found)
}

pub async fn show(user: ConsoleUser, Path(id): Path<String>) -> PageResult {
    let report = visible_report(&user, &id)?;
    let run = user.hub.store().run(&id)?;
    let is_in_doubt = run.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Unknown);
    user.render("run", json!({ "run": report, "is_in_doubt": is_in_doubt, "waits_for": run.wait_message() }))
}

/// This only changes the run's row. The server's maintenance task then resumes or undoes the run.
pub async fn submit(Path(id): Path<String>, PostedForm(user, form): PostedForm) -> PageResult {
    visible_report(&user, &id)?;
    let store = user.hub.store();
    let resume =
        |unknown_step| store.reopen_run(&user.caller, &id, unknown_step, None).map(|()| "The run is resuming.");
    let outcome = match form.get("action") {
        "cancel" => store.cancel_run(&user.caller, &id).map(|_| "The run is cancelled."),
        "resume" => resume(None),
        "retry" => resume(Some(UnknownStepAction::Again)),
        "skip" => resume(Some(UnknownStepAction::Skip)),
        _ => Err(Error::invalid("there is no such action")),
    };
    user.redirect_with_notice(&format!("/runs/{id}"), outcome.map(Value::from))
}
