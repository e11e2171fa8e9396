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
    let (hub, caller) = (cli.open_hub().await?, who.caller_on(surface.into()));
    let snapshot = hub.snapshot_for(&caller);
    if let Some(link) =
        snapshot.catalog().connector_for(&tool, &caller).and_then(|connector| snapshot.supervisor_of(connector))
    {
        link.wait_briefly().await;
    }
    let gate = snapshot.gate();
    let (chain, all) = (gate.catalog.resolve(&tool, &caller), gate.catalog.definitions(&tool));
    let policy = gate.policy(&caller).for_kind(DefinitionKind::of(&tool).listed_as());
    let decision = policy.authorize(&tool).map_err(|refusal| {
        if all.is_empty() { policy.error_for_caller(&tool, &refusal) } else { refusal.into_reason() }
    });
    let reason = match &decision {
        Ok(chain) => why_allowed(&caller, chain),
        Err(_) if chain.is_none() && !all.is_empty() => {
            format!("no tool \"{tool}\" is in this caller's scopes\n  help: add --agent, --team or --flow")
        }
        Err(refusal) => hub.mask().error(refusal.clone()).to_string(),
    };
    let definitions = gate.catalog.explain(&tool, &caller);
    cli.print_result(&json!({ "allowed": decision.is_ok(), "reason": reason, "definitions": definitions }), || {
        let table = if all.is_empty() {
            String::new()
        } else {
            render::table(&definitions, &["status", "kind", "scope", "owner", "source", "why"]) + "\n"
        };
        format!("{table}{}: {reason}", if decision.is_ok() { "allowed" } else { "refused" })
    });
    Ok(if all.is_empty() { Exit::Refused } else { Exit::Done })
}

fn why_allowed(caller: &Caller, chain: &Chain) -> String {
    let name = caller.name();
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
