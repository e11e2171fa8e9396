//! A stored conversation's identity, and the calls that it waits for.

use serde::{Deserialize, Serialize};

use super::{Caller, DefinitionKind, Principal, ToolResult};
use crate::error::{Error, Result};
use crate::value::{self, Value};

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
    /// The approvals that it spends when it is made again.
    pub approvals: Vec<String>,
    /// The run that it has started. A run goes on by itself.
    pub run: Option<String>,
}

/// A held call whose wait is over.
#[derive(Clone)]
pub struct ResumedCall {
    pub held: HeldCall,
    /// What is shown in place of its arguments.
    pub masked_args: Value,
    /// How it ended. If this is `None`, it is to be made again now.
    pub result: Option<ToolResult>,
}

impl HeldCall {
    /// The built-in tool through which an agent can ask another, or start a flow.
    pub const MAIL_TOOL: &str = "mail";

    /// Returns the id of its run, or else those of its approvals.
    pub fn waits_for(&self) -> &[String] {
        if self.run.is_some() { self.run.as_slice() } else { &self.approvals }
    }

    /// Whether its result is that of its run. Otherwise a script started the run, and had more to do.
    pub fn is_flow(&self) -> bool {
        DefinitionKind::of(&self.tool) == DefinitionKind::Flow || self.tool == Self::MAIL_TOOL
    }
}
