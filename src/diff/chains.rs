//! Compares one caller's tool, with its overrides and guards, before and after.

use std::collections::BTreeSet;

use super::change::{Finding, quote};
use super::{schemas, uses};
use crate::catalog::Chain;
use crate::domain::{ApprovalRule, Audience, Origin, Tool};

pub(super) fn compare(before: Option<&Chain>, after: Option<&Chain>) -> Vec<Finding> {
    match (before, after) {
        (None, None) => Vec::new(),
        (Some(_), None) => vec![Finding::other("is gone")],
        (None, Some(after)) => [vec![describe_new(after)], uses::compare(None, after)].concat(),
        (Some(before), Some(after)) => [
            compare_permissions(before, after),
            compare_approvals(before, after),
            compare_definitions(before, after),
            compare_overrides(before, after),
            uses::compare(Some(before), after),
        ]
        .concat(),
    }
}

fn permissions<'a>(chain: &Chain<'a>) -> BTreeSet<&'a String> {
    chain.permissions().collect()
}

fn describe_new(chain: &Chain) -> Finding {
    let mut guards: Vec<_> = permissions(chain).into_iter().map(|permission| quote(permission)).collect();
    guards.extend(chain.approvals().map(|approval| describe_approval(approval.rule)));
    Finding::widens(match guards.is_empty() {
        true => "is new, with no guard".to_owned(),
        false => format!("is new, and needs {}", guards.join(" and ")),
    })
}

fn compare_permissions(before: &Chain, after: &Chain) -> Vec<Finding> {
    let (old, new) = (permissions(before), permissions(after));
    let removed = old.difference(&new).map(|name| Finding::widens(format!("no longer needs {}", quote(name))));
    let added = new.difference(&old).map(|name| Finding::other(format!("now needs {}", quote(name))));
    let is_shared = before.audience() == Audience::Person && after.audience() != Audience::Person;
    removed.chain(added).chain(is_shared.then(|| Finding::widens("is no longer personal"))).collect()
}

/// Returns each permission whose holders gain the tool (`true`) or lose it.
pub(super) fn compare_holders(before: Option<&Chain>, after: Option<&Chain>) -> Vec<(String, bool)> {
    let (old, new) = (before.map(permissions), after.map(permissions));
    let mut holders = Vec::new();
    for (own, other, gains) in [(&new, &old, true), (&old, &new, false)] {
        if let Some(own) = own
            && other.as_ref().is_none_or(|other| !other.is_subset(own))
        {
            holders.extend(own.iter().map(|permission| (permission.to_string(), gains)));
        }
    }
    holders
}

fn describe_approver(rule: &ApprovalRule) -> String {
    rule.by.as_ref().map_or("the caller's confirmation".into(), |by| format!("approval by {}", quote(by)))
}

fn describe_approval(rule: &ApprovalRule) -> String {
    describe_approver(rule) + if rule.when.is_some() { " for some calls" } else { "" }
}

fn approvals<'a>(chain: &Chain<'a>) -> Vec<(&'a Tool, &'a ApprovalRule)> {
    chain.guarding_definitions().iter().filter_map(|&tool| Some((tool, tool.guard.approval.as_ref()?))).collect()
}

fn compare_approvals(before: &Chain, after: &Chain) -> Vec<Finding> {
    let (old, new) = (approvals(before), approvals(after));
    let mut findings = Vec::new();
    for (old_tool, old_rule) in &old {
        let approval = describe_approver(old_rule);
        let with_same_approver: Vec<_> = new.iter().filter(|(_, rule)| rule.by == old_rule.by).collect();
        // A `when` can use anything in its file, and a file may have one in each scope.
        let is_as_strict = |(tool, rule): &&&(&Tool, &ApprovalRule)| {
            rule.when.is_none()
                || (old_rule.when.is_some() && tool.source == old_tool.source && tool.scope == old_tool.scope)
        };
        let shortest = with_same_approver.iter().filter(is_as_strict).map(|(_, rule)| rule.within).min();
        findings.extend(
            match shortest {
                Some(within) if within <= old_rule.within => None,
                Some(_) => Some(format!("has longer for {approval}")),
                None if with_same_approver.is_empty() => Some(format!("no longer needs {approval}")),
                None if old_rule.when.is_none() => Some(format!("now needs {approval} only for some calls")),
                None => Some(format!("may need {approval} less often, since the file with its `when` has changed")),
            }
            .map(Finding::widens),
        );
    }
    for (_, rule) in new {
        if !old.iter().any(|(_, old)| old.by == rule.by && (old.when.is_none() || rule.when.is_some())) {
            findings.push(Finding::other(format!("now needs {}", describe_approval(rule))));
        }
    }
    findings
}

fn file_of(tool: &Tool) -> String {
    quote(&tool.source.location.file)
}

/// Code is not compared: what it may touch is in `uses`.
fn compare_definitions(before: &Chain, after: &Chain) -> Vec<Finding> {
    let (old, new) = (before.active_definitions()[0], after.active_definitions()[0]);
    let is_same_origin = std::mem::discriminant(&old.origin) == std::mem::discriminant(&new.origin);
    if old.scope != new.scope || !is_same_origin {
        return vec![Finding::widens(format!("is now the one in {}, not the one in {}", file_of(new), file_of(old)))];
    }
    let has_code = !matches!(new.origin, Origin::Connector { .. } | Origin::Database { .. });
    let has_changed = has_code && old.source.version != new.source.version;
    Vec::from_iter(has_changed.then(|| Finding::other(format!("is in a file that has changed, {}", file_of(new)))))
}

/// An override's code is often a limit, such as a fixed argument.
fn compare_overrides(before: &Chain, after: &Chain) -> Vec<Finding> {
    let [old, mut new] = [before, after].map(|chain| {
        chain.active_definitions().iter().filter(|tool| tool.is_override && !tool.is_only_guards()).collect::<Vec<_>>()
    });
    let mut findings = Vec::new();
    for old in old {
        let Some(index) = new.iter().position(|new| new.scope == old.scope) else {
            findings.push(Finding::widens(format!("loses its override in {}", file_of(old))));
            continue;
        };
        let new = new.remove(index);
        if new.source.version != old.source.version {
            findings.push(Finding::widens(format!(
                "may be limited less by its override, since {} has changed",
                file_of(new)
            )));
        }
    }
    findings.extend(new.into_iter().map(|new| Finding::other(format!("has a new override in {}", file_of(new)))));
    findings
}

/// The arguments are checked against the outermost schema, and again against that of the tool itself.
pub(super) fn compare_schemas(before: &Chain, after: &Chain) -> Vec<Finding> {
    let (old, new) = (before.top(), after.top());
    let mut findings = schemas::compare_params(old.params().json(), new.params().json());
    if let Some((old, new)) = old.self_and_bases().last().zip(new.self_and_bases().last()) {
        findings.extend(schemas::compare_params(old.params().json(), new.params().json()));
    }
    if let Some((old, new)) = old.inherited(|it| it.returns.as_ref()).zip(new.inherited(|it| it.returns.as_ref())) {
        findings.extend(schemas::compare_returns(old.json(), new.json(), ""));
    }
    findings
}
