//! What a run's page can do to it. These only change the store. The server then resumes or undoes the run.

use axum::extract::Path;

use super::form::{FormError, FormFields, PostedForm};
use super::page::PageResult;
use super::runs::find_visible;
use super::tool_form::not_json;
use super::user::ConsoleUser;
use crate::error::{Error, Result};
use crate::store::{Reopening, Run, UnknownStepAction};
use crate::value::{self, Value};

pub async fn submit(Path(id): Path<String>, PostedForm(user, form): PostedForm) -> PageResult {
    let run = find_visible(&user, &id)?;
    let action = form.get("action");
    // A signal can stand for another system's word, so whoever started the run must not be able to give it.
    match action {
        "signal" => user.require_admin("signal")?,
        "delete" => user.require_admin("run-delete")?,
        _ => {}
    }
    let outcome = apply(&user, &run, &form).await;
    let path = if action == "delete" && outcome.is_ok() { "/runs".to_owned() } else { format!("/runs/{id}") };
    user.redirect_with_notice(&path, &form, outcome.map(Value::from))
}

async fn apply(user: &ConsoleUser, run: &Run, form: &FormFields) -> Result<&'static str, FormError> {
    let store = user.hub.store();
    let notice = match form.get("action") {
        "cancel" if store.cancel_run(&user.caller, &run.id)?.ended.is_some() => "The run is cancelled.",
        "cancel" => "The run is stopping. Finished steps that have an undo are undone.",
        "resume" | "latest" => resume(user, run, form, None).await?,
        "retry" => resume(user, run, form, Some(UnknownStepAction::Again)).await?,
        "skip" => resume(user, run, form, Some(UnknownStepAction::Skip)).await?,
        "signal" => send_signal(user, run, form)?,
        "delete" => store.delete_run(&user.caller, &run.id).map(|_| "The run is deleted.")?,
        _ => return Err(Error::invalid("there is no such action").into()),
    };
    Ok(notice)
}

async fn resume(
    user: &ConsoleUser,
    run: &Run,
    form: &FormFields,
    on_unknown: Option<UnknownStepAction>,
) -> Result<&'static str> {
    let store = user.hub.store();
    if on_unknown.is_some() && (run.ended.is_none() || !store.has_unknown_step(&run.id)?) {
        return Err(Error::failed("the run no longer has a step in doubt, so nothing was done"));
    }
    let reopening = Reopening { on_unknown, seen_end: form.get("seen").parse().ok().or(run.ended) };
    if form.get("action") == "latest" {
        user.hub.reopen_on_latest(&user.caller, &run.id, reopening).await?;
        return Ok("The run goes on with today's scripts.");
    }
    store.reopen_run(&user.caller, &run.id, reopening, None).map(|()| "The run is resuming.")
}

fn send_signal(user: &ConsoleUser, run: &Run, form: &FormFields) -> Result<&'static str, FormError> {
    let text = form.optional("value").unwrap_or_else(|| "{}".into());
    let value = serde_json::from_str(&value::clean_json(&text));
    let value: Value = value.map_err(|error| FormError::new("value", not_json(&error)))?;
    user.hub.signal(&user.caller, form.raw("key"), &value, Some(&run.id))?;
    Ok("The run has the signal.")
}
