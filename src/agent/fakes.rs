//! Under `hubrun test`, a fake replaces the model. Its tool calls are real, and go through the gate.

use serde::Deserialize;

use super::session::AgentSession;
use crate::domain::{Fakes, Message};
use crate::error::{ErrorKind, Result};
use crate::value::{self, Map, Value, json};

/// A fake's reply that calls a tool. A reply that is a string is the final answer.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCall {
    tool: String,
    #[serde(default)]
    args: Map,
}

pub async fn converse(session: &AgentSession<'_>, fakes: &Fakes) -> Result<String> {
    for _ in 0..session.config.max_turns {
        let request = json!({
            "agent": session.call.context.caller.agent,
            "instructions": session.config.instructions,
            "tools": session.toolbox.offered_tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(),
            "messages": session.transcript.for_model().iter().flat_map(to_fake_messages).collect::<Value>(),
        });
        let reply = fakes.reply_or_refuse("model", None, request).await?;
        if let Value::String(answer) = reply {
            return Ok(answer);
        }
        let ToolCall { tool, args } =
            value::decode(reply).map_err(|error| error.with_kind(ErrorKind::Failed).about("the fake's reply"))?;
        session.toolbox.call_tool(&tool, &args.into()).await;
    }
    Err(session.max_turns_error())
}

fn to_fake_messages(message: &Message) -> Vec<Value> {
    if message.calls.is_empty() {
        return vec![json!({ "role": message.role, "text": message.text })];
    }
    message.results().map(|(call, result)| json!({ "role": "tool", "tool": call.name, "text": result.text })).collect()
}
