//! Says of each definition of a name whether it wins for a caller, and why.

use super::{Catalog, Chain};
use crate::domain::{Caller, Tool};
use crate::value::{HumanDuration, Value, json};

impl Catalog {
    /// Strongest first, with those that are out of the caller's scopes.
    pub fn explain(&self, name: &str, caller: &Caller) -> Vec<Value> {
        let chain = self.resolve(name, caller);
        self.definitions(name).iter().rev().map(|definition| describe(definition, caller, chain.as_ref())).collect()
    }
}

fn describe(tool: &Tool, caller: &Caller, chain: Option<&Chain>) -> Value {
    let running = chain.map_or(&[][..], Chain::active_definitions);
    let (status, why) = match (running.iter().position(|other| std::ptr::eq(*other, tool)), running.first()) {
        _ if !tool.scope.includes(caller) => ("out of scope", format!("it is only for {}", tool.scope)),
        (Some(position), _) => match running.get(position + 1) {
            Some(wrapper) => ("wrapped", format!("it is the `base` of {}", wrapper.source.location)),
            None => ("wins", "it is the narrowest in scope".to_owned()),
        },
        (None, Some(winner)) => ("hidden", format!("{} {}", winner.source.location, why_stronger(winner, tool))),
        (None, None) => ("unused", "it has no tool to wrap".to_owned()),
    };
    let approval =
        tool.guard.approval.as_ref().map(
            |rule| json!({ "by": rule.by, "within": HumanDuration(rule.within).to_string(), "always": rule.when.is_none() }),
        );
    json!({
        "status": status,
        "wins": status == "wins",
        "kind": tool.keyword(),
        "scope": tool.scope.kind(),
        "owner": tool.scope.owner(),
        "source": tool.source.location.to_string(),
        "restricted": tool.guard.restricted,
        "approval": approval,
        "why": why,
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
