//! `/runs`: finding a run, and its steps on a timeline.

use axum::extract::{Path, Query};
use axum::http::StatusCode;

use super::approvals;
use super::form::FormFields;
use super::page::{ErrorPage, PageResult};
use super::time_range::TimeRange;
use super::user::{ConsoleUser, may_see};
use crate::clock::{self, Millis};
use crate::domain::DefinitionKind;
use crate::store::{JournalEntry, Run, RunSearch, RunStatus, StepStatus};
use crate::value::{Value, json};

const PAGE_SIZE: usize = 30;
/// Of a longer journal, the newest are shown.
const MAX_STEPS: usize = 300;

fn summary(run: &Run) -> Value {
    json!({
        "id": run.id,
        "flow": run.flow,
        "status": run.status,
        "caller": run.caller.name(),
        "args": run.args.masked,
        "dry_run": run.dry_run,
        "started": clock::format(run.created),
        "ended": run.ended.map(clock::format),
        "duration_ms": run.ended.map(|ended| ended - run.created),
    })
}

pub async fn list(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let permissions = user.permissions();
    let snapshot = user.hub.snapshot();
    let may_name = |flow: &&String| {
        permissions.is_admin()
            || snapshot.gate().policy(&user.caller).authorize(&DefinitionKind::Flow.qualify(flow)).is_ok()
    };
    let flows: Vec<_> = snapshot.catalog().flows.keys().filter(may_name).collect();
    let mut values = json!({ "query": query.without(&["after"]), "flows": flows });
    let TimeRange { since, until } = match TimeRange::parse(&query, &user.zone) {
        Ok(range) => range,
        Err(error) => {
            values["mistake"] = error.to_json();
            return user.render_with_status(StatusCode::BAD_REQUEST, "runs", values);
        }
    };
    let search = RunSearch {
        flow: query.optional("flow"),
        status: query.optional("status"),
        caller: permissions.visible_name().map(String::from).or(query.optional("caller")),
        parent: query.optional("parent"),
        since,
        until,
        text: query.optional("q"),
        after: query.optional("after"),
    };
    let store = user.hub.store();
    let mut runs = store.search_runs(&search, PAGE_SIZE as u32 + 1)?;
    values["next"] = json!((runs.len() > PAGE_SIZE).then(|| &runs[PAGE_SIZE - 1].id));
    runs.truncate(PAGE_SIZE);
    // People paste a run's id into the same field.
    if let Some(Ok(run)) = search.text.as_ref().filter(|_| search.after.is_none()).map(|id| store.run(id)) {
        runs.retain(|other| other.id != run.id);
        runs.insert(0, run);
    }
    values["runs"] = runs.iter().filter(|run| permissions.may_see_run(&run.caller)).map(summary).collect();
    user.render("runs", values)
}

pub fn find_visible(user: &ConsoleUser, id: &str) -> Result<Run, ErrorPage> {
    let run = user.hub.store().run(id).map_err(ErrorPage::not_found)?;
    user.permissions().may_see_run(&run.caller).then_some(run).ok_or_else(|| ErrorPage::no_such("run", id))
}

pub async fn show(user: ConsoleUser, Path(id): Path<String>) -> PageResult {
    let run = find_visible(&user, &id)?;
    let (store, permissions, snapshot) = (user.hub.store(), user.permissions(), user.hub.snapshot());
    let steps = store.steps(&id)?;
    let has_failed = run.status == RunStatus::Failed;
    let was_undone = steps.iter().any(|step| matches!(step.status, StepStatus::Undone | StepStatus::UndoFailed));
    let has_unknown_step = has_failed && store.has_unknown_step(&id)?;
    let children =
        store.search_runs(&RunSearch { parent: Some(id.clone()), ..RunSearch::default() }, PAGE_SIZE as u32)?;
    let mut approvals = store.approvals_of_run(&id)?;
    approvals.retain(|approval| may_see(&permissions, approval));
    let tool = DefinitionKind::Flow.qualify(&run.flow);
    let hidden_steps = steps.len().saturating_sub(MAX_STEPS);
    let values = json!({
        "run": summary(&run),
        "value": run.value.masked,
        "surface": run.caller.surface,
        "trigger": run.trigger.kind,
        "parent": run.parent,
        "call": run.call,
        "source": snapshot.catalog().flows.get(&run.flow).map(|flow| flow.source.location.to_string()),
        "error": run.error.as_ref().map(|error| user.explain(error)),
        "wait": run.wait.as_ref().map(|wait| json!({
            "text": wait.explanation.message(),
            "approval": wait.approval,
            "child": wait.child,
            "until": run.wake_at.map(clock::format),
        })),
        "signal": store.awaited_signal(&id)?,
        "seen": run.ended,
        "is_in_doubt": has_failed && !was_undone && has_unknown_step,
        "may_resume": has_failed && !was_undone && !has_unknown_step,
        "was_undone": was_undone,
        "may_cancel": run.ended.is_none() && run.error.is_none(),
        "may_start": snapshot.gate().policy(&user.caller).authorize(&tool).is_ok(),
        "hidden_steps": hidden_steps,
        "steps": timeline(&user, &run, &steps[hidden_steps..]),
        "children": children.iter().filter(|child| permissions.may_see_run(&child.caller)).map(summary).collect::<Value>(),
        "has_more_children": children.len() == PAGE_SIZE,
        "approvals": approvals.iter().map(|approval| approvals::view(&user, &permissions, approval)).collect::<Value>(),
    });
    user.render("run", values)
}

/// Gives each step its place on a bar, in percent of the run's time.
fn timeline(user: &ConsoleUser, run: &Run, steps: &[JournalEntry]) -> Value {
    let end_of = |step: &JournalEntry| step.duration_ms.map(|duration| step.started + duration);
    // A wait of days would leave the other steps no width, so an open step counts as a quarter more.
    let last = steps.iter().map(|step| end_of(step).unwrap_or(step.started)).max().unwrap_or(run.created);
    let has_open_step = steps.iter().any(|step| step.duration_ms.is_none());
    let span = (last - run.created).max(1) as f64 * if has_open_step { 1.25 } else { 1.0 };
    let percent = |time: Millis| (100.0 * (time - run.created) as f64 / span).clamp(0.0, 99.0).round();
    let view = |step: &JournalEntry| {
        let mut view = step.to_json();
        view["key"] = format!("{}-{}", step.position, step.branch).into();
        view["error"] = json!(step.error.as_ref().map(|error| user.explain(error)));
        view["x"] = percent(step.started).into();
        view["width"] = (end_of(step).map_or(100.0, percent) - percent(step.started)).max(1.0).into();
        view
    };
    steps.iter().map(view).collect()
}
