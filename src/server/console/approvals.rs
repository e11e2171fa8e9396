//! `/approvals`.

use axum::extract::Path;

use super::page::{Page, Problem};
use super::visitor::{Posted, Visitor};
use crate::access::may_decide;
use crate::error::{Error, Result};
use crate::store::Approval;
use crate::value::{Value, json};

fn is_theirs_to_decide(visitor: &Visitor, approval: &Approval) -> bool {
    may_decide(&visitor.caller, approval.caller.name(), approval.by.as_deref(), |permission| visitor.holds(permission))
        .is_ok()
}

fn may_see(visitor: &Visitor, approval: &Approval) -> bool {
    visitor.is_admin || approval.caller.name() == visitor.caller.name() || is_theirs_to_decide(visitor, approval)
}

pub fn count(visitor: &Visitor) -> usize {
    visitor
        .hub
        .store()
        .pending_approvals()
        .iter()
        .flatten()
        .filter(|approval| is_theirs_to_decide(visitor, approval))
        .count()
}

pub async fn list(visitor: Visitor) -> Page {
    let pending = visitor.hub.store().pending_approvals()?;
    let shown = pending.iter().filter(|approval| may_see(&visitor, approval)).map(|approval| {
        let mut shown = approval.to_json();
        shown["is_mine"] = is_theirs_to_decide(&visitor, approval).into();
        shown
    });
    visitor.page("approvals", json!({ "approvals": shown.collect::<Value>() }))
}

pub async fn decide(Path(id): Path<String>, Posted(visitor, form): Posted) -> Page {
    let (store, unknown) =
        (visitor.hub.store(), || Problem::not_found(Error::denied(format!("there is no approval {id:.40}"))));
    let is_known = store.approval(&id).is_ok_and(|approval| may_see(&visitor, &approval));
    let note = form.optional("note").map(|note| visitor.hub.mask().text(&note).into_owned());
    let approved = form.get("action") == "approve";
    let decided: Result<_> = crate::hub::decide(store, &id, &visitor.caller, approved, note.as_deref(), |permission| {
        visitor.holds(permission)
    });
    let approval = decided.map_err(|refusal| if is_known { refusal.into() } else { unknown() })?;
    let told = match (approved, &approval.run) {
        (false, _) => "Rejected.".to_owned(),
        (true, Some(_)) => "Approved. The run goes on.".to_owned(),
        (true, None) => format!("Approved. It runs when {} repeats the call.", approval.caller.name()),
    };
    visitor.then("/approvals", Ok(told.into()))
}
