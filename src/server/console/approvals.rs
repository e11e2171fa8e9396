//! `/approvals`: the pending approvals, and deciding them.

use axum::extract::Path;

use super::page::{ErrorPage, PageResult};
use super::user::{ConsoleUser, PostedForm, may_decide};
use crate::access::Permissions;
use crate::error::Error;
use crate::store::Approval;
use crate::value::json;

fn may_see(permissions: &Permissions, approval: &Approval) -> bool {
    permissions.may_see_approval(&approval.caller, approval.by.as_deref())
}

pub async fn list(user: ConsoleUser) -> PageResult {
    let permissions = user.permissions();
    let mut approvals = Vec::new();
    for approval in user.hub.store().pending_approvals()? {
        if may_see(&permissions, &approval) {
            let mut view = approval.to_json();
            view["is_mine"] = may_decide(&permissions, &approval).into();
            approvals.push(view);
        }
    }
    user.render("approvals", json!({ "approvals": approvals }))
}

pub async fn decide(Path(id): Path<String>, PostedForm(user, form): PostedForm) -> PageResult {
    let store = user.hub.store();
    let permissions = user.permissions();
    let is_visible = store.approval(&id).is_ok_and(|approval| may_see(&permissions, &approval));
    let note = form.optional("note").map(|note| user.hub.mask().text(&note).into_owned());
    let approved = form.get("action") == "approve";
    let is_awaited = store.is_awaited_by_conversation(&id)?;
    let approval = match crate::hub::decide(store, &id, &permissions, approved, note.as_deref()) {
        Ok(approval) => approval,
        Err(refusal) if is_visible => return Err(refusal.into()),
        // The reason for the refusal would reveal an approval that they may not see.
        Err(_) => return Err(ErrorPage::not_found(Error::denied(format!("there is no approval {id:.40}")))),
    };
    let notice = match (approved, &approval.run) {
        (false, _) => "Rejected.".to_owned(),
        (true, Some(_)) => "Approved. The run is resuming.".to_owned(),
        (true, None) if is_awaited => "Approved. The hub is making the call.".to_owned(),
        (true, None) => format!("Approved. It runs when {} repeats the call.", approval.caller.name()),
    };
    user.redirect_with_notice("/approvals", Ok(notice.into()))
}
