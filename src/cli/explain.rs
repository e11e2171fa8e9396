//! `hubrun explain`.

use super::invocation::Who;
use super::{Exit, Invocation, terminal};
use crate::catalog::Chain;
use crate::domain::{Caller, Tool};
use crate::error::Result;
use crate::value::{Span, Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// The tool's name, or flow__NAME
    tool: String,
    /// Ask about a caller on another surface, such as mcp or api
    #[arg(long, default_value = "cli")]
    surface: String,
    #[command(flatten)]
    who: Who,
}

pub async fn run(cli: &Invocation, Args { tool, surface, who }: Args) -> Result<Exit> {
    let (hub, caller) = (cli.hub().await?, who.on(&surface));
    let snapshot = hub.snapshot();
    if let Some(link) =
        snapshot.catalog().connector_for(&tool, &caller).and_then(|connector| snapshot.link_of(connector))
    {
        link.give_a_moment().await;
    }
    let gate = snapshot.gate();
    let (chain, all) = (gate.catalog.resolve(&tool, &caller), gate.catalog.definitions(&tool));
    let decision = gate.with_policy(&caller, None, |policy| {
        policy
            .permit(&tool)
            .map_err(|refusal| if all.is_empty() { policy.tell(&tool, &refusal) } else { refusal.reason() })
    });
    let reason = match &decision {
        Ok(chain) => why_allowed(&caller, chain),
        Err(_) if chain.is_none() && !all.is_empty() => {
            format!("no tool \"{tool}\" is in this caller's scopes\n  help: add --agent, --team or --flow")
        }
        Err(refusal) => hub.mask().error(refusal.clone()).to_string(),
    };
    let definitions: Vec<_> =
        all.iter().rev().map(|definition| describe(definition, &caller, chain.as_ref())).collect();
    cli.report(&json!({ "allowed": decision.is_ok(), "reason": reason, "definitions": definitions }), || {
        let table = if all.is_empty() {
            String::new()
        } else {
            terminal::table(&definitions, &["status", "kind", "scope", "owner", "source", "why"]) + "\n"
        };
        format!("{table}{}: {reason}", if decision.is_ok() { "allowed" } else { "refused" })
    });
    Ok(if all.is_empty() { Exit::Refused } else { Exit::Done })
}

fn why_allowed(caller: &Caller, chain: &Chain) -> String {
    let name = &caller.name;
    let mut reasons: Vec<_> = chain.permissions().map(|permission| format!("{name} holds `{permission}`")).collect();
    reasons.dedup();
    if reasons.is_empty() {
        reasons.push("it is not restricted".into());
    }
    reasons.extend(caller.agent.iter().map(|agent| format!("agent \"{agent}\" has it")));
    reasons.extend(chain.approvals().map(|guarded| {
        let calls = if guarded.rule.when.is_some() { "some calls need" } else { "each call needs" };
        let decider = guarded
            .rule
            .by
            .as_ref()
            .map_or_else(|| format!("{name}, in person"), |by| format!("another holder of `{by}`"));
        format!("{calls} approval by {decider}")
    }));
    reasons.join("; ")
}

fn describe(tool: &Tool, caller: &Caller, chain: Option<&Chain>) -> Value {
    let running = chain.map_or(&[][..], Chain::running);
    let (status, why) = match (running.iter().position(|other| std::ptr::eq(*other, tool)), running.first()) {
        _ if !tool.scope.includes(caller) => ("out of scope", format!("it is only for {}", tool.scope)),
        (Some(position), _) => match running.get(position + 1) {
            Some(wrapper) => ("wrapped", format!("it is the `base` of {}", wrapper.source.place)),
            None => ("wins", "it is the narrowest in scope".to_owned()),
        },
        (None, Some(winner)) => ("hidden", format!("{} {}", winner.source.place, why_stronger(winner, tool))),
        (None, None) => ("unused", "it has no tool to wrap".to_owned()),
    };
    let approval =
        tool.guard.approval.as_ref().map(
            |rule| json!({ "by": rule.by, "within": Span(rule.within).to_string(), "always": rule.when.is_none() }),
        );
    json!({
        "status": status,
        "wins": status == "wins",
        "kind": tool.keyword(),
        "scope": tool.scope.kind(),
        "owner": tool.scope.owner(),
        "source": tool.source.place.to_string(),
        "restricted": tool.guard.restricted,
        "approval": approval,
        "why": why,
    })
}

fn why_stronger(winner: &Tool, loser: &Tool) -> &'static str {
    if winner.scope != loser.scope {
        "is narrower"
    } else if winner.source.borrowed != loser.source.borrowed {
        "is the hub's own"
    } else if winner.guard.restricted.is_empty() != loser.guard.restricted.is_empty() {
        "is restricted"
    } else {
        "comes first in alphabetical order"
    }
}
