//! A test's fake in place of a tool's own code. Guards, overrides and the schema are still the real ones.

use std::sync::Arc;

use crate::domain::{Call, Fakes, Handler, Origin, Output, Tool};
use crate::error::Result;
use crate::value::{Value, json};

pub async fn run(fakes: &Fakes, tool: &Tool, own: &dyn Handler, call: Arc<Call>, args: Value) -> Result<Output> {
    let is_effect = matches!(tool.origin, Origin::External | Origin::Browser | Origin::Connector { .. });
    if is_effect && !call.may_change(|| format!("call \"{}\"", call.tool)).await? {
        return Ok(Output::default());
    }
    match fakes.reply("tool", json!({ "name": call.tool, "args": args })).await? {
        Some(reply) => Ok(reply.into()),
        None if is_effect => Err(fakes.refuse("tool", Some(&call.tool))),
        None => own.run(call, args).await,
    }
}
