//! Explains which definition of a name wins for a caller, and why the others do not.

use super::Catalog;
use super::chain::Chain;
use crate::domain::{Caller, Tool};
use crate::value::{HumanDuration, Value, json};

impl Catalog {
    /// Describes every definition of `name`, strongest first, including those outside the caller's scopes.
    pub fn explain(&self, name: &str, caller: &Caller) -> Vec<Value> {
        let chain = self.resolve(name, caller);
        self.definitions(name).iter().rev().map(|definition| describe(definition, caller, chain.as_ref())).collect()
    }
}

/// What becomes of one definition when a caller uses its name.
struct Resolution {
    status: &'static str,
    reason: String,
}

fn resolution_of(tool: &Tool, caller: &Caller, chain: Option<&Chain>) -> Resolution {
    if !tool.scope.includes(caller) {
        return Resolution { status: "out of scope", reason: format!("it is only for {}", tool.scope) };
    }
    let active = chain.map_or(&[][..], Chain::active_definitions);
    if let Some(index) = active.iter().position(|other| std::ptr::eq(*other, tool)) {
        let Some(wrapper) = active.get(index + 1) else {
            return Resolution { status: "wins", reason: "it has the narrowest scope".to_owned() };
        };
        return Resolution { status: "wrapped", reason: format!("it is the `base` of {}", wrapper.source.location) };
    }
    let Some(winner) = active.first() else {
        return Resolution { status: "unused", reason: "it has no tool to wrap".to_owned() };
    };
    Resolution { status: "hidden", reason: format!("{} {}", winner.source.location, why_stronger(winner, tool)) }
}

fn describe(tool: &Tool, caller: &Caller, chain: Option<&Chain>) -> Value {
    let Resolution { status, reason } = resolution_of(tool, caller, chain);
    let approval = tool.guard.approval.as_ref().map(|rule| {
        let within = HumanDuration(rule.within).to_string();
        json!({ "by": rule.by, "within": within, "always": rule.when.is_none() })
    });
    json!({
        "status": status,
        "wins": status == "wins",
        "kind": tool.keyword(),
        "scope": tool.scope.kind(),
        "owner": tool.scope.owner(),
        "source": tool.source.location.to_string(),
        "restricted": tool.guard.restricted,
        "approval": approval,
        "why": reason,
    })
}

fn why_stronger(winner: &Tool, loser: &Tool) -> &'static str {
    if winner.scope != loser.scope {
        "is narrower"
    } else if winner.source.is_from_tool_dir != loser.source.is_from_tool_dir {
        "is the hub's own"
    } else if winner.guard.restricted.is_empty() != loser.guard.restricted.is_empty() {
        "is restricted"
    } else {
        "comes first in alphabetical order"
    }
}
