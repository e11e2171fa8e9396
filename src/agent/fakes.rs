//! A test's fake as the model. Its tool calls are real, and go through the gate.

use serde::Deserialize;

use super::Work;
use crate::domain::{ChatMessage, Fakes};
use crate::error::{ErrorKind, Result};
use crate::value::{self, Map, Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCall {
    tool: String,
    #[serde(default)]
    args: Map,
}

pub async fn converse(work: &Work<'_>, fakes: &Fakes, conversation: &[ChatMessage]) -> Result<String> {
    let message =
        |said: &ChatMessage| json!({ "role": if said.by_agent { "assistant" } else { "user" }, "text": said.text });
    let mut messages: Vec<_> = conversation.iter().map(message).collect();
    for _ in 0..work.role.max_turns {
        let request = json!({
            "agent": work.call.context.caller.agent,
            "instructions": work.role.instructions,
            "tools": work.toolbox.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(),
            "messages": messages,
        });
        let ToolCall { tool, args } = match fakes.must_reply("model", None, request).await? {
            Value::String(answer) => return Ok(answer),
            call => {
                value::decode(call).map_err(|error| error.with_kind(ErrorKind::Failed).about("the fake's reply"))?
            }
        };
        let reply = work.toolbox.use_tool(&tool, args.into()).await;
        messages.push(json!({ "role": "tool", "tool": tool, "text": reply.text }));
    }
    Err(work.out_of_turns())
}
