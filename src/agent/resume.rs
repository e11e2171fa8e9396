//! Takes up a held call when its wait is over. The hub makes the call, so that its arguments are exactly those that
//! were approved, and no other call is repeated. The model then sees it as a new call of its own, after a notice.

use std::sync::Arc;

use super::session::AgentSession;
use crate::clock;
use crate::domain::{AgentOptions, ConversationId, Message, Output, ResumedCall, Role, ToolCall};
use crate::error::Result;
use crate::store::Store;

const DELEGATE_PROMPT: &str = "Make the call that has been approved.";

/// Adds the call and its result to the conversation. Until then it stays held, so a crash does not lose it.
pub async fn finish_call(
    session: &AgentSession<'_>,
    store: &Store,
    id: &ConversationId,
    resumed: &ResumedCall,
) -> Result<()> {
    let held = &resumed.held;
    // A delegate's secret arguments are not for this agent's model.
    let args = if held.delegates.is_empty() { &held.args } else { &resumed.masked_args };
    let call = ToolCall {
        masked_args: (resumed.masked_args != *args).then(|| resumed.masked_args.to_string()),
        ..ToolCall::new(clock::ordered_id(), &held.tool, args.to_string())
    };
    let reply = Message { calls: vec![call], ..Message::new(Role::Assistant, "") };
    let reply_id = reply.id.clone();
    session.toolbox.record_reply(reply)?;
    let result = match &resumed.result {
        Some(result) => result.clone(),
        None => session.toolbox.to_tool_result(&make_call(session, resumed).await),
    };
    session.transcript.set_result(&reply_id, 0, result)?;
    store.remove_waits(id, held.waits_for())
}

/// A delegate's call goes through the gate as that delegate again, without its model being asked.
pub async fn make_call(session: &AgentSession<'_>, resumed: &ResumedCall) -> Result<Output> {
    let mut resumed = resumed.clone();
    if resumed.held.delegates.is_empty() {
        return session.toolbox.call(&resumed.held.tool, resumed.held.args).await;
    }
    let delegate = resumed.held.delegates.remove(0);
    let options = AgentOptions { resumed_call: Some(Arc::new(resumed)), ..AgentOptions::default() };
    let context = &session.call.context;
    let result = context.hub.ask_agent(session.call, &delegate, DELEGATE_PROMPT.into(), options).await;
    result.map_err(|error| context.mask.error(error))
}
