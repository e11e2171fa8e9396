//! `/schedules`: the flows that start by themselves, and their next times.

use super::form::PostedForm;
use super::page::{ErrorPage, PageResult};
use super::user::ConsoleUser;
use crate::clock;
use crate::domain::DefinitionKind;
use crate::error::Error;
use crate::store::RunSearch;
use crate::value::{Value, json};

const UPCOMING_TIMES: usize = 3;

pub async fn list(user: ConsoleUser) -> PageResult {
    let (store, permissions, snapshot) = (user.hub.store(), user.permissions(), user.hub.snapshot());
    let gate = snapshot.gate();
    let mut schedules = Vec::new();
    for flow in snapshot.catalog().flows.values() {
        let Some(schedule) = &flow.schedule else { continue };
        let may_start = gate.policy(&user.caller).authorize(&DefinitionKind::Flow.qualify(&flow.name)).is_ok();
        if !may_start && !permissions.is_admin() {
            continue;
        }
        let latest = store.search_runs(&RunSearch { flow: Some(flow.name.clone()), ..RunSearch::default() }, 1)?;
        let latest = latest.first().filter(|run| permissions.may_see_run(&run.caller));
        schedules.push(json!({
            "flow": flow.name,
            "description": flow.description,
            "cron": schedule.text,
            "zone": schedule.zone_name(),
            "run_as": flow.unattended_caller().name(),
            "source": flow.source.location.to_string(),
            "disabled": flow.disabled.as_ref().map(Error::message),
            "is_paused": store.is_paused(&flow.name)?,
            "next": schedule.upcoming(clock::now()).take(UPCOMING_TIMES).map(clock::format).collect::<Value>(),
            "latest": latest.map(|run| json!({ "id": run.id, "status": run.status, "started": clock::format(run.created) })),
        }));
    }
    user.render("schedules", json!({ "schedules": schedules }))
}

pub async fn submit(PostedForm(user, form): PostedForm) -> PageResult {
    let (audited_as, is_paused, state) = match form.get("action") {
        "pause" => ("schedule-pause", true, "paused"),
        "resume" => ("schedule-resume", false, "resumed"),
        _ => return Err(Error::invalid("there is no such action").into()),
    };
    user.require_admin(audited_as)?;
    let (snapshot, flow) = (user.hub.snapshot(), form.get("flow"));
    let schedule = snapshot.catalog().flows.get(flow).and_then(|flow| flow.schedule.as_ref());
    let schedule = schedule.ok_or_else(|| ErrorPage::no_such("schedule of", flow))?;
    let outcome = user.hub.store().pause_schedule(&user.caller, flow, &schedule.identity(), is_paused);
    user.redirect_with_notice(
        "/schedules",
        &form,
        outcome.map(|()| format!("The schedule of {flow} is {state}.").into()),
    )
}
