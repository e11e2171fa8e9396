//! A request to an agent: who answers it, and with which options.

use std::sync::Arc;

use super::{Caller, ConversationId, Message, ResumedCall};
use crate::schema::Schema;

/// Who answers when `name` is asked. If `agent` is `None`, the hub's model answers, with the caller's tools.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentTarget {
    pub name: String,
    pub agent: Option<String>,
    pub team: Option<String>,
}

impl AgentTarget {
    /// Returns `caller` acting as this target's agent and team. Where the target names none, the caller's is used.
    pub fn caller_for(&self, caller: &Caller) -> Caller {
        let agent = self.agent.clone().or(caller.agent.clone());
        let team = self.team.clone().or(caller.team.clone());
        Caller { agent, team, ..caller.clone() }
    }
}

/// What an agent receives in addition to the prompt.
#[derive(Clone, Default)]
pub struct AgentOptions {
    /// The earlier messages, if the caller keeps them itself.
    pub history: Vec<ChatMessage>,
    /// The stored conversation to carry on. The caller must hold its lock.
    pub conversation: Option<ConversationId>,
    /// A call to finish before the model is asked. The prompt is then a notice from the hub.
    pub resumed_call: Option<Arc<ResumedCall>>,
    /// The prompt's message, except for its text. Its id lets the caller find out later whether the turn began.
    pub prompt_message: Option<Message>,
    /// A front end's system prompt, which is appended to the agent's.
    pub extra_instructions: Option<String>,
    /// The type that the answer must have.
    pub returns: Option<Arc<Schema>>,
    /// Replaces the agent's model.
    pub model: Option<String>,
    /// Whether the model gets no tools, as for the judge of an eval.
    pub without_tools: bool,
}

/// One message of a conversation.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct ChatMessage {
    pub by_agent: bool,
    pub text: String,
}
