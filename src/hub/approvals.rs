//! Deciding an approval, from any surface.

use crate::access::Permissions;
use crate::error::Result;
use crate::store::{Approval, AuditRow, Store};
use crate::value::json;

/// Approves or rejects, if `decider` may. An attempt that is refused goes into the audit log too.
pub(crate) fn decide(
    store: &Store,
    id: &str,
    decider: &Permissions,
    approved: bool,
    note: Option<&str>,
) -> Result<Approval> {
    let approval = store.approval(id)?;
    if let Err(refusal) = decider.may_decide(&approval.caller, approval.by.as_deref()) {
        let action = if approved { "approve" } else { "reject" };
        let row = AuditRow::action(decider.caller, action, json!({ "approval": id }));
        store.record_in_database(&row.refused(&refusal))?;
        return Err(refusal);
    }
    store.decide_approval(id, decider.caller, approved, note)
}
