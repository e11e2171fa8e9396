//! `/approvals`.

use axum::extract::Path;

use super::page::{ErrorPage, PageResult};
use super::user::{ConsoleUser, PostedForm};
use crate::access::Permissions;
use crate::error::Error;
use crate::store::Approval;
use crate::value::{Value, json};

fn may_decide(permissions: &Permissions, approval: &Approval) -> bool {
    permissions.may_decide(&approval.caller, approval.by.as_deref()).is_ok()
}

fn may_see(permissions: &Permissions, approval: &Approval) -> bool {
    permissions.may_see_approval(&approval.caller, approval.by.as_deref())
}

pub fn count(user: &ConsoleUser) -> usize {
    let permissions = user.permissions();
    let pending = user.hub.store().pending_approvals().unwrap_or_default();
    pending.iter().filter(|approval| may_decide(&permissions, approval)).count()
}

pub async fn list(user: ConsoleUser) -> PageResult {
    let permissions = user.permissions();
    let pending = user.hub.store().pending_approvals()?;
    let shown = pending.iter().filter(|approval| may_see(&permissions, approval)).map(|approval| {
        let mut shown = approval.to_json();
        shown["is_mine"] = may_decide(&permissions, approval).into();
        shown
    });
    user.render("approvals", json!({ "approvals": shown.collect::<Value>() }))
}

pub async fn decide(Path(id): Path<String>, PostedForm(user, form): PostedForm) -> PageResult {
    let (store, unknown) =
        (user.hub.store(), || ErrorPage::not_found(Error::denied(format!("there is no approval {id:.40}"))));
    let permissions = user.permissions();
    let is_known = store.approval(&id).is_ok_and(|approval| may_see(&permissions, &approval));
    let note = form.optional("note").map(|note| user.hub.mask().text(&note).into_owned());
    let approved = form.get("action") == "approve";
    let decided = crate::hub::decide(store, &id, &permissions, approved, note.as_deref());
    let approval = decided.map_err(|refusal| if is_known { refusal.into() } else { unknown() })?;
    let told = match (approved, &approval.run) {
        (false, _) => "Rejected.".to_owned(),
        (true, Some(_)) => "Approved. The run goes on.".to_owned(),
        (true, None) => format!("Approved. It runs when {} repeats the call.", approval.caller.name()),
    };
    user.redirect_with_notice("/approvals", Ok(told.into()))
}
