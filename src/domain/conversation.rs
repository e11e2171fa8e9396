//! A stored conversation's identity, and the calls that it waits for.

use serde::{Deserialize, Serialize};

use super::{Call, Caller, DefinitionKind, Principal, ToolResult};
use crate::error::{Error, Result};
use crate::value::{self, Value};

/// The built-in tool through which an agent can ask another.
const MAIL_TOOL: &str = "mail";

/// A name means something only together with its owner, so nobody can name another's conversation.
#[derive(Clone, Debug, PartialEq)]
pub struct ConversationId {
    pub owner: Principal,
    pub name: String,
}

impl ConversationId {
    const MAX_NAME_LENGTH: usize = 200;

    pub fn new(caller: &Caller, name: &str) -> Result<Self> {
        let name = name.trim();
        if !(1..=Self::MAX_NAME_LENGTH).contains(&name.chars().count()) || name.contains(char::is_control) {
            let message = format!("a conversation's name has 1 to {} characters, on one line", Self::MAX_NAME_LENGTH);
            return Err(Error::invalid(message));
        }
        Ok(Self { owner: caller.principal.clone(), name: name.to_owned() })
    }

    /// Returns the key by which it is stored and locked.
    pub fn key(&self) -> String {
        value::digest(["conversation", self.owner.name(), &self.name])
    }
}

/// A model's call that waits for an approval, or for the end of a run that it started.
// It is stored as JSON, so a new field needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct HeldCall {
    /// Who was talking to which agent. An approval is bound to them, even if the conversation has moved on since.
    pub caller: Caller,
    /// The model that replaced the agent's.
    pub model: Option<String>,
    /// The agents through which the conversation's agent reached the call, outermost first.
    pub delegates: Vec<String>,
    pub tool: String,
    pub args: Value,
    pub waits_for: WaitsFor,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WaitsFor {
    Approval(String),
    Run(String),
}

/// A held call whose wait is over.
#[derive(Clone)]
pub struct ResumedCall {
    pub held: HeldCall,
    /// What is shown in place of its arguments.
    pub masked_args: Value,
    /// How it ended. If this is `None`, it is approved, and is to be made now.
    pub result: Option<ToolResult>,
}

impl WaitsFor {
    pub fn id(&self) -> &str {
        match self {
            Self::Approval(id) | Self::Run(id) => id,
        }
    }
}

impl Call {
    /// Returns the conversation that goes on by itself if this call is held. There is none if a script asked the agent
    /// that made the call, because only that script could repeat it.
    pub fn resuming_conversation(&self) -> Option<&ConversationId> {
        let agent_call = self.self_and_ancestors().find(|call| call.agent_options.is_some())?;
        let mut chain = agent_call.self_and_ancestors();
        if !chain.all(|call| call.agent_options.is_some() || call.tool == MAIL_TOOL) {
            return None;
        }
        agent_call.self_and_ancestors().last()?.agent_options.as_ref()?.conversation.as_ref()
    }

    /// Describes a call of this agent's model, so that the outermost agent can make it again.
    pub fn held_call(&self, tool: &str, args: Value, waits_for: WaitsFor) -> HeldCall {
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
            waits_for,
        }
    }
}
