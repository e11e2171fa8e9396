//! Calling a tool or starting a flow from its form, and keeping the result for the page that follows.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Extension;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::filters::path_segment;
use super::form::{FormFields, PostedForm};
use super::page::{ErrorPage, PageResult};
use super::result;
use super::submission::NothingDone;
use super::tool_form::{FieldErrors, JSON_KEY, SubmittedForm};
use super::user::ConsoleUser;
use crate::clock;
use crate::domain::{Caller, DefinitionKind, Event, ListedTool, Observer, Output};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::hub::{Hub, HubRequest};
use crate::value::{self, Value, json};

const RESULT_LIFETIME: Duration = Duration::from_secs(900);
const QUICK_RUN: Duration = Duration::from_secs(2);

/// The state of a form after it was sent. A session keeps only the latest for each tool.
#[derive(Default, Serialize, Deserialize)]
pub struct Attempt {
    pub id: String,
    pub inputs: FormFields,
    pub errors: FieldErrors,
}

/// An admin may act as an agent. That gives them no permission that they lack.
pub fn caller_for(user: &ConsoleUser, fields: &FormFields) -> Caller {
    let agent = fields.optional("agent").filter(|_| user.permissions().is_admin());
    Caller { agent, ..user.caller.clone() }
}

pub async fn callable_tools(user: &ConsoleUser, caller: &Caller) -> Vec<ListedTool> {
    let snapshot = user.hub.snapshot_for(caller);
    snapshot.await_connectors(caller).await;
    snapshot.list(caller)
}

pub async fn find_tool(user: &ConsoleUser, caller: &Caller, name: &str) -> Option<ListedTool> {
    callable_tools(user, caller).await.into_iter().find(|tool| tool.name == name)
}

/// A result may be large, so it is stored apart from the attempt, which each refresh of the page reads.
fn keys(user: &ConsoleUser, tool: &str) -> [String; 2] {
    ["attempt", "result"].map(|kind| format!("{kind} {} {tool}", user.session_id))
}

/// Returns the attempt with this id and its result, while they are kept. A refresh gets no result.
pub fn stored_attempt(user: &ConsoleUser, tool: &str, id: &str) -> Result<Option<(Attempt, Option<Value>)>> {
    let [attempt_key, result_key] = keys(user, tool);
    let store = user.hub.store();
    let attempt: Option<Attempt> = store.transient(&attempt_key)?.map(value::decode).transpose()?;
    let Some(attempt) = attempt.filter(|attempt| attempt.id == id) else { return Ok(None) };
    Ok(Some((attempt, if user.is_polling { None } else { store.transient(&result_key)? })))
}

pub async fn submit(Path(name): Path<String>, PostedForm(user, form): PostedForm) -> PageResult {
    let caller = caller_for(&user, &form);
    let Some(tool) = find_tool(&user, &caller, &name).await else {
        // A tool that is not listed still goes to the gate, which refuses the call and records it.
        user.hub.request(HubRequest::new(caller, &name, json!({}))).await.map_err(ErrorPage::not_found)?;
        return user.redirect_with_notice("/tools", &form, Ok::<_, Error>("It is done.".into()));
    };
    call(&user, caller, &tool, SubmittedForm::read(&tool.params, &form)).await
}

pub async fn call(user: &ConsoleUser, caller: Caller, tool: &ListedTool, mut form: SubmittedForm) -> PageResult {
    let mut path = format!("/tools/{}?", path_segment(&tool.name));
    path.extend(caller.agent.iter().map(|agent| format!("agent={}&", path_segment(agent))));
    path.extend(form.inputs.0.contains_key(JSON_KEY).then_some("json=1&"));
    let progress = Arc::<Progress>::default();
    let result = match unreadable_form_error(&form) {
        Some(error) => Err(error),
        None => make_call(user.hub.clone(), caller, tool.name.clone(), form.args.clone(), progress.clone()).await,
    };
    if let Some(run) = progress.run.get().filter(|_| DefinitionKind::of(&tool.name) == DefinitionKind::Flow) {
        let started = Ok::<_, Error>("The run has started.".into());
        return user.redirect_with_notice(&format!("/runs/{run}"), &FormFields::default(), started);
    }

    let mut view = result::view(result.as_ref());
    view["call"] = json!(progress.call.get());
    let mut nothing_done = None;
    if let Err(error) = &result {
        view["error"] = user.explain(error);
        if error.kind() == ErrorKind::Invalid && form.errors.is_empty() && form.unknown.is_empty() {
            form.validate(&tool.params);
        }
        let has_not_run = progress.call.get().is_none()
            || !form.errors.is_empty()
            || (error.kind() == ErrorKind::Held && error.run().is_none());
        nothing_done = has_not_run.then_some(Extension(NothingDone));
    }
    let id = progress.call.get().cloned().unwrap_or_else(|| clock::random_hex(8));
    path += &format!("result={id}");
    let [attempt_key, result_key] = keys(user, &tool.name);
    let store = user.hub.store();
    store.set_transient(&result_key, view, RESULT_LIFETIME)?;
    store.set_transient(
        &attempt_key,
        json!(Attempt { id, inputs: form.inputs, errors: form.errors }),
        RESULT_LIFETIME,
    )?;
    Ok((nothing_done, Redirect::to(&path)).into_response())
}

fn unreadable_form_error(form: &SubmittedForm) -> Option<Error> {
    if !form.unknown.is_empty() {
        let message = format!("the tool has changed, and no longer takes `{}`", form.unknown.join("`, `"));
        return Some(Error::invalid(message).hint("nothing was run; move what you typed there, and clear that field"));
    }
    (!form.errors.is_empty()).then(|| Error::invalid("a field cannot be read"))
}

#[derive(Default)]
struct Progress {
    call: OnceLock<String>,
    run: OnceLock<String>,
    run_started: Notify,
}

/// A flow that takes longer than a moment is left to go on, and its run's page follows it.
async fn make_call(hub: Hub, caller: Caller, tool: String, args: Value, progress: Arc<Progress>) -> Result<Output> {
    let observed = progress.clone();
    let observer: Observer = Arc::new(move |event| match event {
        Event::CallStarted { id } => _ = observed.call.set(id.to_owned()),
        Event::RunStarted { id, .. } if observed.run.set(id.to_owned()).is_ok() => observed.run_started.notify_one(),
        _ => {}
    });
    let is_flow = DefinitionKind::of(&tool) == DefinitionKind::Flow;
    let call = tokio::spawn(async move {
        hub.request(HubRequest { observer: Some(observer), ..HubRequest::new(caller, &tool, args) }).await
    });
    let is_under_way = async {
        progress.run_started.notified().await;
        tokio::time::sleep(QUICK_RUN).await;
    };
    tokio::select! {
        result = call => result.context(|| "the call ended early")?,
        () = is_under_way, if is_flow => Ok(Output::default()),
    }
}
