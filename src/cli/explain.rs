//! `hubrun explain`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, render};
use crate::catalog::Chain;
use crate::domain::{Caller, DefinitionKind};
use crate::error::Result;
use crate::value::json;

#[derive(clap::Args)]
pub struct Args {
    /// The tool's name, or flow__NAME
    tool: String,
    /// Ask about a caller on another surface, such as mcp or api
    #[arg(long, default_value = "cli")]
    surface: String,
    #[command(flatten)]
    who: CallerArgs,
}

pub async fn run(cli: &Invocation, Args { tool, surface, who }: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let caller = who.caller_on(surface.into());
    let snapshot = hub.snapshot_for(&caller);
    for connector in snapshot.catalog().connectors_for(&tool, &caller) {
        if let Some(supervisor) = snapshot.supervisor_of(connector) {
            supervisor.wait_briefly().await;
        }
    }
    let gate = snapshot.gate();
    let is_in_scope = gate.catalog.resolve(&tool, &caller).is_some();
    let is_defined = !gate.catalog.definitions(&tool).is_empty();
    let policy = gate.policy(&caller).for_kind(DefinitionKind::of(&tool).listed_as());
    let decision = policy.authorize(&tool);
    let is_allowed = decision.is_ok();
    let reason = match decision {
        Ok(chain) => why_allowed(&caller, &chain),
        Err(refusal) if !is_defined => {
            let error = policy.error_for_caller(&tool, &refusal);
            hub.mask().error(error).to_string()
        }
        Err(_) if !is_in_scope => {
            format!("no tool \"{tool}\" is in this caller's scopes\n  help: add --agent, --team or --flow")
        }
        Err(refusal) => hub.mask().error(refusal.into_reason()).to_string(),
    };
    let definitions = gate.catalog.explain(&tool, &caller);
    cli.print_result(&json!({ "allowed": is_allowed, "reason": reason, "definitions": definitions }), || {
        let outcome = if is_allowed { "allowed" } else { "refused" };
        if !is_defined {
            return format!("{outcome}: {reason}");
        }
        let table = render::table(&definitions, &["status", "kind", "scope", "owner", "source", "why"]);
        format!("{table}\n{outcome}: {reason}")
    });
    Ok(if is_defined { Exit::Done } else { Exit::Refused })
}

fn why_allowed(caller: &Caller, chain: &Chain) -> String {
    let name = caller.name();
    let mut reasons: Vec<_> = chain.permissions().map(|permission| format!("{name} has `{permission}`")).collect();
    reasons.dedup();
    if reasons.is_empty() {
        reasons.push("it is not restricted".into());
    }
    if let Some(agent) = &caller.agent {
        reasons.push(format!("agent \"{agent}\" may call it"));
    }
    for approval in chain.approvals() {
        let calls = if approval.rule.when.is_some() { "some calls need" } else { "each call needs" };
        let decider = match &approval.rule.by {
            Some(permission) => format!("someone else with `{permission}`"),
            None => format!("{name}, in person"),
        };
        reasons.push(format!("{calls} approval by {decider}"));
    }
    reasons.join("; ")
}
