//! `/runs`.

use axum::extract::{Path, Query};

use super::page::{Page, Problem};
use super::visitor::{Fields, Posted, Visitor};
use crate::error::Error;
use crate::store::{Retry, Run};
use crate::value::{Value, json};

const SHOWN: u32 = 100;

pub async fn list(visitor: Visitor, Query(query): Query<Fields>) -> Page {
    let runs = visitor.hub.store().runs(
        None,
        query.optional("status").as_deref(),
        visitor.permissions().visible_name(),
        SHOWN,
    )?;
    visitor.page(
        "runs",
        json!({ "runs": runs.iter().map(Run::to_json).collect::<Value>(), "status": query.get("status") }),
    )
}

fn report(visitor: &Visitor, id: &str) -> Result<Value, Problem> {
    visitor.hub.store().run_report_for(&visitor.permissions(), id).map_err(Problem::not_found)
}

pub async fn show(visitor: Visitor, Path(id): Path<String>) -> Page {
    let (report, run) = (report(&visitor, &id)?, visitor.hub.store().run(&id)?);
    let is_in_doubt = run.error.as_ref().is_some_and(|error| error.kind() == crate::error::ErrorKind::Unknown);
    visitor.page("run", json!({ "run": report, "is_in_doubt": is_in_doubt, "waits_for": run.wait_message() }))
}

/// The server's upkeep takes the run up from there.
pub async fn act(Path(id): Path<String>, Posted(visitor, form): Posted) -> Page {
    report(&visitor, &id)?;
    let (store, by) = (visitor.hub.store(), &visitor.caller);
    let resume = |unknown| store.reopen(by, &id, unknown).map(|()| "The run goes on.");
    let done = match form.get("action") {
        "cancel" => store.cancel_run(by, &id).map(|_| "The run is cancelled."),
        "resume" => resume(None),
        "retry" => resume(Some(Retry::Again)),
        "skip" => resume(Some(Retry::Skip)),
        _ => Err(Error::invalid("there is no such action")),
    };
    visitor.then(&format!("/runs/{id}"), done.map(Value::from))
}
