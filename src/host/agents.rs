//! `ctx.ask` and `ctx.list_tools`.

use serde::Deserialize;

use super::{Ctx, Table};
use crate::domain::{AgentOptions, ListedTool};
use crate::error::Result;
use crate::schema::{Schema, types};
use crate::value::{Value, json};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct AskOptions {
    returns: Option<Value>,
}

pub fn register(table: &mut Table) {
    table.class(
        "AskOptions",
        &[("returns?: Type|table<string, Type>", "The type of the answer. Without it the answer is text.")],
    );
    table.nested(
        "ctx.ask(agent: string, prompt: string, options?: AskOptions): any",
        "Asks an agent or a team in `uses.agents`, which works for the caller with its own allowlist.",
        ask,
    );
    table.read_only(
        "ctx.list_tools(): table[]",
        "What this script can call: each tool's `name`, `description` and `inputSchema`.",
        list_tools,
    );
}

async fn ask(ctx: Ctx, (agent, prompt, options): (String, String, Option<AskOptions>)) -> Result<Value> {
    let returns = match options.unwrap_or_default().returns {
        Some(answer_type) => Some(Schema::new(types::schema(&answer_type)?)),
        None => None,
    };
    let agent_options = AgentOptions { returns, ..AgentOptions::default() };
    let output = ctx.call.context.hub.ask_agent(&ctx.call, &agent, prompt, agent_options).await?;
    Ok(output.value)
}

async fn list_tools(ctx: Ctx, []: [(); 0]) -> Result<Value> {
    let tools = ctx.call.context.hub.list_tools(&ctx.call).await?;
    Ok(tools.iter().map(describe_tool).collect())
}

fn describe_tool(tool: &ListedTool) -> Value {
    json!({ "name": tool.name, "description": tool.description, "inputSchema": tool.params.json() })
}
