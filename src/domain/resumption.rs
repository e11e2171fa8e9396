//! How a call that is held finds the conversation that will take it up again.

use super::{Call, Caller, ConversationId, DefinitionKind, HeldCall};
use crate::error::Error;
use crate::value::Value;

impl Call {
    /// Returns the conversation that goes on by itself if this call is held. There is none if a script asked the agent
    /// that made the call, because only that script could repeat it.
    pub fn resuming_conversation(&self) -> Option<&ConversationId> {
        let agent_call = self.self_and_ancestors().find(|call| call.agent_options.is_some())?;
        let mut chain = agent_call.self_and_ancestors();
        if !chain.all(|call| call.agent_options.is_some() || call.tool == HeldCall::MAIL_TOOL) {
            return None;
        }
        agent_call.self_and_ancestors().last()?.agent_options.as_ref()?.conversation.as_ref()
    }

    /// Describes a call of this agent's model, so that the outermost agent can make it again.
    pub fn held_call(&self, tool: &str, args: Value, error: &Error) -> HeldCall {
        let mut agent_calls: Vec<_> = self.self_and_ancestors().filter(|call| call.agent_options.is_some()).collect();
        let outermost = agent_calls.pop().unwrap_or(self);
        let prefix = DefinitionKind::Agent.qualify("");
        let agent_name = |call: &&Call| call.tool.strip_prefix(&prefix).unwrap_or(&call.tool).to_owned();
        HeldCall {
            caller: Caller::clone(&outermost.context.caller),
            model: outermost.agent_options.as_ref().and_then(|options| options.model.clone()),
            delegates: agent_calls.iter().rev().map(agent_name).collect(),
            tool: tool.to_owned(),
            args,
            approvals: error.approvals_needed().to_vec(),
            run: error.run().map(String::from),
        }
    }
}
