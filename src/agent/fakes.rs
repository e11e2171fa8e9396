//! Under `hubrun test`, a fake replaces the model. Its tool calls are real, and go through the gate.

use serde::Deserialize;

use super::session::AgentSession;
use crate::domain::{ChatMessage, Fakes};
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

pub async fn converse(session: &AgentSession<'_>, fakes: &Fakes, conversation: &[ChatMessage]) -> Result<String> {
    let mut messages: Vec<_> = conversation.iter().map(to_fake_message).collect();
    for _ in 0..session.config.max_turns {
        let request = json!({
            "agent": session.call.context.caller.agent,
            "instructions": session.config.instructions,
            "tools": session.toolbox.visible_tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(),
            "messages": messages,
        });
        let reply = fakes.reply_or_refuse("model", None, request).await?;
        if let Value::String(answer) = reply {
            return Ok(answer);
        }
        let ToolCall { tool, args } =
            value::decode(reply).map_err(|error| error.with_kind(ErrorKind::Failed).about("the fake's reply"))?;
        let result = session.toolbox.call_tool(&tool, args.into()).await;
        messages.push(json!({ "role": "tool", "tool": tool, "text": result.text }));
    }
    Err(session.max_turns_error())
}

fn to_fake_message(message: &ChatMessage) -> Value {
    let role = if message.by_agent { "assistant" } else { "user" };
    json!({ "role": role, "text": message.text })
}
