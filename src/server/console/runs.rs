//! `/runs`.

use axum::extract::{Path, Query};

use super::page::{ErrorPage, PageResult};
use super::user::{ConsoleUser, FormFields, PostedForm};
use crate::error::Error;
use crate::store::{Retry, Run};
use crate::value::{Value, json};

const SHOWN: u32 = 100;

pub async fn list(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let runs =
        user.hub.store().runs(None, query.optional("status").as_deref(), user.permissions().visible_name(), SHOWN)?;
    user.render(
        "runs",
        json!({ "runs": runs.iter().map(Run::to_json).collect::<Value>(), "status": query.get("status") }),
    )
}

fn report(user: &ConsoleUser, id: &str) -> Result<Value, ErrorPage> {
    user.hub.store().run_report_for(&user.permissions(), id).map_err(ErrorPage::not_found)
}

pub async fn show(user: ConsoleUser, Path(id): Path<String>) -> PageResult {
    let (report, run) = (report(&user, &id)?, user.hub.store().run(&id)?);
    let is_in_doubt = run.error.as_ref().is_some_and(|error| error.kind() == crate::error::ErrorKind::Unknown);
    user.render("run", json!({ "run": report, "is_in_doubt": is_in_doubt, "waits_for": run.wait_message() }))
}

/// The server's upkeep takes the run up from there.
pub async fn submit(Path(id): Path<String>, PostedForm(user, form): PostedForm) -> PageResult {
    report(&user, &id)?;
    let (store, by) = (user.hub.store(), &user.caller);
    let resume = |unknown| store.reopen(by, &id, unknown).map(|()| "The run goes on.");
    let done = match form.get("action") {
        "cancel" => store.cancel_run(by, &id).map(|_| "The run is cancelled."),
        "resume" => resume(None),
        "retry" => resume(Some(Retry::Again)),
        "skip" => resume(Some(Retry::Skip)),
        _ => Err(Error::invalid("there is no such action")),
    };
    user.redirect_with_notice(&format!("/runs/{id}"), done.map(Value::from))
}
