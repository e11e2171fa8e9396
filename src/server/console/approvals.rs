//! `/approvals`: requests, and what became of them.

use axum::extract::{Path, Query};
use axum::http::HeaderMap;

use super::form::{FormFields, PostedForm};
use super::page::{ErrorPage, PageResult};
use super::tool_call;
use super::tool_form::{self, SubmittedForm};
use super::user::{ConsoleUser, may_decide, may_see, own_approvals};
use crate::access::Permissions;
use crate::clock;
use crate::domain::{Caller, DefinitionKind};
use crate::error::{Error, Result};
use crate::process::blocking;
use crate::secrets::Mask;
use crate::store::{Approval, ApprovalSearch, ApprovalStatus, AuditRow};
use crate::value::{self, Value, json};

const PAGE_SIZE: usize = 20;
/// An open page names the requests that it shows, so that each keeps its place after it is decided.
const SHOWN_HEADER: &str = "x-hubrun-shown";
const MAX_SHOWN: usize = 200;
/// A page refreshes itself, so it searches only the newest of each status unless it is asked to search them all.
const MAX_CANDIDATES: usize = 300;
const PAST_STATUSES: [(&str, ApprovalStatus); 4] = [
    ("approved", ApprovalStatus::Approved),
    ("rejected", ApprovalStatus::Rejected),
    ("closed", ApprovalStatus::Closed),
    ("expired", ApprovalStatus::Pending),
];

pub fn view(user: &ConsoleUser, permissions: &Permissions, approval: &Approval) -> Value {
    let is_pending = approval.is_pending();
    let mut view = approval.to_json();
    view["subject"] = match &approval.step {
        Some(step) => format!("{} / {step}", approval.caller.flow.as_deref().unwrap_or_default()).into(),
        None => approval.tool.clone().into(),
    };
    // Its definitions are the requester's, and an approver may have no right to call it.
    let snapshot = user.hub.snapshot();
    let chain = snapshot.catalog().resolve(&approval.tool, &approval.caller);
    view["description"] = json!(chain.as_ref().map(|chain| chain.top().description()));
    view["defined_at"] = json!(chain.map(|chain| chain.top().tool().source.location.to_string()));
    view["state"] = match approval.status {
        ApprovalStatus::Pending if is_pending => "waiting",
        ApprovalStatus::Pending => "expired",
        _ if approval.is_withdrawn() => "withdrawn",
        status => status.as_str(),
    }
    .into();
    view["may_decide"] = (is_pending && may_decide(permissions, approval)).into();
    view["may_withdraw"] = (is_pending && permissions.may_withdraw(&approval.caller)).into();
    view["may_see_records"] = permissions.may_see_run(&approval.caller).into();
    view["is_spent"] = approval.is_spent.into();
    view["may_run"] = approved_call(user, permissions, approval).is_some().into();
    view
}

pub async fn list(user: ConsoleUser, headers: HeaderMap, Query(query): Query<FormFields>) -> PageResult {
    let (store, permissions) = (user.hub.store(), user.permissions());
    let mut search = if permissions.is_admin() { ApprovalSearch::default() } else { own_approvals(&permissions) };
    if query.get("whose") == "mine" {
        search = ApprovalSearch { requester: Some(user.caller.name().into()), ..ApprovalSearch::default() };
    }
    search.text = query.optional("q");
    search.after = query.optional("after").and_then(|id| store.approval(&id).ok()).map(|last| (last.created, last.id));
    let is_past = query.get("show") == "past";
    let searches_all = is_past && query.optional("all").is_some();
    let mut is_partial = false;
    let mut approvals = if searches_all && user.is_polling {
        // Such a page has no live part but the navigation.
        Vec::new()
    } else if is_past {
        search.max_candidates = (!searches_all).then_some(MAX_CANDIDATES);
        let chosen = PAST_STATUSES.iter().filter(|(name, _)| ["", name].contains(&query.get("status")));
        let statuses = Vec::from_iter(chosen.map(|(_, status)| *status));
        let found = blocking(|| store.search_past_approvals(&search, &statuses, PAGE_SIZE + 1))?;
        is_partial = found.is_partial;
        found.approvals
    } else {
        store.search_pending_approvals(&search, PAGE_SIZE + 1)?
    };
    let next = (approvals.len() > PAGE_SIZE).then(|| approvals[PAGE_SIZE - 1].id.clone());
    approvals.truncate(PAGE_SIZE);
    if !is_past {
        let shown = headers.get(SHOWN_HEADER).and_then(|ids| ids.to_str().ok()).unwrap_or_default();
        let ids =
            shown.split_terminator(',').take(MAX_SHOWN).filter(|id| approvals.iter().all(|listed| listed.id != *id));
        let others: Vec<_> = ids.filter_map(|id| store.approval(id).ok()).collect();
        approvals.extend(others);
        approvals.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
    }
    approvals.retain(|approval| may_see(&permissions, approval));
    let values = json!({
        "approvals": approvals.iter().map(|approval| view(&user, &permissions, approval)).collect::<Value>(),
        "is_past": is_past,
        "is_partial": is_partial,
        "searches_all": searches_all,
        "statuses": PAST_STATUSES.map(|(name, _)| name),
        "query": query.without(&["after"]),
        "next": next,
    });
    user.render("approvals", values)
}

fn find_visible(user: &ConsoleUser, id: &str) -> Result<Approval, ErrorPage> {
    let approval = user.hub.store().approval(id).map_err(ErrorPage::not_found)?;
    may_see(&user.permissions(), &approval).then_some(approval).ok_or_else(|| ErrorPage::no_such("approval", id))
}

pub async fn show(user: ConsoleUser, Path(id): Path<String>) -> PageResult {
    let approval = find_visible(&user, &id)?;
    let values = json!({
        "one": view(&user, &user.permissions(), &approval),
        "call": approval.call,
        "sent": user.hub.store().sent_requests(&id)?,
        // The decision is audited in the transaction that makes it.
        "decision_times": approval.decided.map(|time| [time - 1000, time + 60_000].map(clock::format)),
    });
    user.render("approval", values)
}

pub async fn submit(Path(id): Path<String>, PostedForm(user, form): PostedForm) -> PageResult {
    let outcome = match form.get("action") {
        "run" => return run(&user, &find_visible(&user, &id)?).await,
        "withdraw" => withdraw(&user, &find_visible(&user, &id)?),
        "approve" | "reject" => Ok(decide(&user, &id, &form)?),
        _ => Err(Error::invalid("there is no such action")),
    };
    user.redirect_with_notice(user.previous_page("/approvals"), &form, outcome.map(Value::from))
}

fn decide(user: &ConsoleUser, id: &str, form: &FormFields) -> Result<String, ErrorPage> {
    let store = user.hub.store();
    let note = form.optional("note").map(|note| user.hub.mask().text(&note).into_owned());
    let approved = form.get("action") == "approve";
    let is_awaited = store.is_awaited_by_conversation(id)?;
    let approval = match crate::hub::decide(store, id, &user.permissions(), approved, note.as_deref()) {
        Ok(approval) => approval,
        // The reason for the refusal would reveal an approval that they may not see.
        Err(refusal) => return Err(find_visible(user, id).map_or_else(|hidden| hidden, |_| refusal.into())),
    };
    Ok(match (approved, &approval.run) {
        (false, _) => "Rejected.".to_owned(),
        (true, Some(_)) => "Approved. The run is resuming.".to_owned(),
        (true, None) if is_awaited => "Approved. The hub is making the call.".to_owned(),
        (true, None) => format!("Approved. It runs when {} repeats the call.", approval.caller.name()),
    })
}

fn withdraw(user: &ConsoleUser, approval: &Approval) -> Result<String> {
    if !user.permissions().may_withdraw(&approval.caller) {
        return Err(Error::denied(format!("only {} can withdraw this", approval.caller.name())));
    }
    let store = user.hub.store();
    match approval.run.as_ref().filter(|_| approval.is_pending()) {
        Some(run) => {
            store.cancel_run(&user.caller, run).map(|_| "The request is withdrawn, and its run is cancelled.".into())
        }
        None => store.withdraw_approval(&approval.id, &user.caller).map(|()| "The request is withdrawn.".into()),
    }
}

/// Returns the tool and the masked arguments with which its requester can now use an approval.
fn approved_call(user: &ConsoleUser, permissions: &Permissions, approval: &Approval) -> Option<(String, Value)> {
    let Caller { agent, team, flow, .. } = &approval.caller;
    let is_usable =
        approval.status == ApprovalStatus::Approved && approval.run.is_none() && approval.check_spendable().is_ok();
    let is_own = permissions.may_withdraw(&approval.caller)
        && team.is_none()
        && flow.is_none()
        && (agent.is_none() || permissions.is_admin());
    let store = user.hub.store();
    if !is_usable || !is_own || store.is_awaited_by_conversation(&approval.id).ok()? {
        return None;
    }
    // A nested call is repeated by repeating the outermost one.
    let parent_of = |row: &AuditRow| store.audit_row(row.parent.as_ref()?).ok()?;
    let asking = approval.call.as_ref().and_then(|id| store.audit_row(id).ok()?);
    match std::iter::successors(asking, parent_of).skip(1).last() {
        None => Some((approval.tool.clone(), approval.args.clone())),
        Some(outermost) if DefinitionKind::of(&outermost.tool) == DefinitionKind::Agent => None,
        Some(outermost) => Some((outermost.tool, serde_json::from_str(&outermost.args).unwrap_or_default())),
    }
}

async fn run(user: &ConsoleUser, approval: &Approval) -> PageResult {
    let unusable =
        || approval.check_spendable().err().unwrap_or_else(|| Error::denied("you cannot run this call from here"));
    let (name, args) = approved_call(user, &user.permissions(), approval).ok_or_else(unusable)?;
    let caller = Caller { agent: approval.caller.agent.clone(), ..user.caller.clone() };
    let tool = tool_call::find_tool(user, &caller, &name).await.ok_or_else(|| ErrorPage::no_such("tool", &name))?;
    if !args.is_object() || args.to_string().contains(&*value::text(&Mask::placeholder())) {
        let source = if name == approval.tool { approval.id.as_str() } else { "" };
        let path = format!("/tools/{name}?approval={source}&agent={}", caller.agent.unwrap_or_default());
        let notice = "Secret and very long arguments are not stored. Type them again, and press Run.";
        return user.redirect_with_notice(&path, &FormFields::default(), Ok::<_, Error>(notice.into()));
    }
    let mut form = SubmittedForm::default();
    form.inputs = tool_form::inputs_for(&tool.params, &args);
    form.args = args;
    tool_call::call(user, caller, &tool, form).await
}
