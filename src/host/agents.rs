//! `ctx.ask`, and the list of what a script may call.

use serde::Deserialize;

use super::{Ctx, Table};
use crate::domain::AgentOptions;
use crate::error::Result;
use crate::schema::{Schema, types};
use crate::value::{Value, json};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    returns: Option<Value>,
}

pub fn register(table: &mut Table) {
    table.class(
        "AskOptions",
        &[("returns?: Type|table<string, Type>", "The type of the answer. Without it the answer is text.")],
    );
    table.nested(
        "ctx.ask(agent: string, prompt: string, options?: AskOptions): any",
        "Asks an agent or a team in `uses.agents`, which works for the caller under its own list.",
        ask,
    );
    table.read_only(
        "ctx.list_tools(): table[]",
        "What this script can call: each tool's `name`, `description` and `inputSchema`.",
        |ctx, []: [(); 0]| async move {
            let tools = ctx.call.context.hub.list_tools(&ctx.call).await?;
            Ok(tools.iter().map(|tool| json!({ "name": tool.name, "description": tool.description, "inputSchema": tool.params.json() })).collect())
        },
    );
}

async fn ask(ctx: Ctx, (agent, prompt, options): (String, String, Option<Options>)) -> Result<Value> {
    let returns = options.unwrap_or_default().returns.map(|note| types::schema(&note).map(Schema::new)).transpose()?;
    Ok(ctx
        .call
        .context
        .hub
        .ask_agent(&ctx.call, &agent, prompt, AgentOptions { returns, ..AgentOptions::default() })
        .await?
        .value)
}
