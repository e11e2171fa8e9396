//! The `restricted` and `approval` fields, which say who may use a definition.

use std::sync::Arc;

use super::fields::Fields;
use crate::domain::{ApprovalRule, Condition, Guard};
use crate::error::{Error, Result};
use crate::value::{self, HumanDuration, List, Value};

/// `approval_condition` calls the `when` function of `approval`. Only a script can have one.
pub fn read_guard(
    fields: &mut Fields,
    file_permission: Option<String>,
    approval_condition: Option<Arc<dyn Condition>>,
) -> Guard {
    let restricted = read_restricted(fields, file_permission);
    let approval = read_approval(fields, approval_condition);
    Guard { restricted, approval }
}

/// Returns the permission that the file's path requires, followed by those in `restricted`. `restricted = false` adds
/// none, and removes none.
pub fn read_restricted(fields: &mut Fields, file_permission: Option<String>) -> Vec<String> {
    let declared = fields.parse("restricted", |declared: Value| match declared {
        Value::Bool(false) => Ok(Vec::new()),
        Value::Bool(true) => Err(Error::invalid("name the permission that it needs, such as \"finance\"")),
        Value::String(name) => Ok(vec![check_permission(name)?]),
        list => value::decode::<List<String>>(list)?.0.into_iter().map(check_permission).collect(),
    });
    file_permission.into_iter().chain(declared.unwrap_or_default()).collect()
}

fn check_permission(name: String) -> Result<String> {
    if name.is_empty() || name.contains(char::is_whitespace) {
        return Err(Error::invalid(format!("{name:?} cannot be a permission: it is one word, such as \"finance\"")));
    }
    Ok(name)
}

/// `approval = true` is short for an approval with no fields.
fn read_approval(parent: &mut Fields, condition: Option<Arc<dyn Condition>>) -> Option<ApprovalRule> {
    let default = ApprovalRule { by: None, within: ApprovalRule::DEFAULT_WITHIN, when: None };
    if parent.peek("approval").is_some_and(Value::is_boolean) {
        let is_required: bool = parent.optional("approval")?;
        return is_required.then_some(default);
    }
    let mut fields = parent.nested("approval")?;
    let by = fields.parse("by", check_permission);
    let within = fields.optional::<HumanDuration>("within").map_or(default.within, |within| within.0);
    // Without a script `when` stays unread, so it is reported as an unknown field.
    let has_condition = condition.is_some() && fields.take_function("when");
    parent.finish_nested(fields);
    Some(ApprovalRule { by, within, when: if has_condition { condition } else { None } })
}
