//! Agents and teams, and what it means to ask one.

use std::sync::Arc;

use super::{Allowlist, Caller, DefinitionKind, Source, Tool};
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value;

pub struct Agent {
    pub name: String,
    pub source: Source,
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub model: Option<String>,
    pub max_turns: u32,
    /// `None` when it has no list, which only the hub's default agent gains by.
    pub tools: Option<Allowlist>,
    pub agents: Vec<String>,
    pub flows: Vec<String>,
    pub restricted: Vec<String>,
}

impl Agent {
    /// Stands for the hub's default agent, unless an agent has this very name.
    pub const DEFAULT: &str = "default";
    pub const DEFAULT_MAX_TURNS: u32 = 20;

    pub fn tool_name(name: &str) -> String {
        match DefinitionKind::Agent.qualify(name) {
            plain if plain.len() <= Tool::MAX_NAME_LENGTH && plain.chars().all(Tool::is_name_character) => plain,
            other => {
                format!("{:.57}_{:.6}", other.replace(|c| !Tool::is_name_character(c), "_"), value::digest([name]))
            }
        }
    }
}

pub struct Team {
    pub name: String,
    pub source: Source,
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub lead: Option<String>,
    pub members: Vec<String>,
    pub restricted: Vec<String>,
}

impl Team {
    pub fn has_member(&self, agent: &str) -> bool {
        self.lead.iter().chain(&self.members).any(|member| member == agent)
    }
}

/// Who answers when `name` is asked. With no agent it is the hub's model, with what the asker has.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentTarget {
    pub name: String,
    pub agent: Option<String>,
    pub team: Option<String>,
}

impl AgentTarget {
    /// The asker's name and surface, under this seat's lists.
    pub fn caller_for(&self, caller: &Caller) -> Caller {
        let (agent, team) = (self.agent.clone().or(caller.agent.clone()), self.team.clone().or(caller.team.clone()));
        Caller { agent, team, ..caller.clone() }
    }
}

/// What an agent is given beside the prompt.
#[derive(Clone, Default)]
pub struct AgentOptions {
    pub history: Vec<ChatMessage>,
    /// A front end's own system prompt, which follows the agent's.
    pub notes: Option<String>,
    /// The type that the answer must have.
    pub returns: Option<Arc<Schema>>,
    /// Replaces the agent's own.
    pub model: Option<String>,
    /// The caller must do without tools, as a judge does.
    pub without_tools: bool,
}

/// One message of a conversation.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct ChatMessage {
    pub by_agent: bool,
    pub text: String,
}

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    OpenAi,
    Anthropic,
    Ollama,
    ClaudeLocal,
    CodexLocal,
}

/// `provider/name`. Only the installed programs have a default name.
pub struct Model {
    pub provider: Provider,
    pub name: Option<String>,
}

impl Model {
    pub const FORMS: &str = "openai/NAME, anthropic/NAME, ollama/NAME, claude-local or codex-local";
    /// The variables that hold providers' keys. They are secrets wherever they show.
    pub const KEYS: [&str; 2] = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"];

    pub fn parse(written: &str) -> Result<Self> {
        let (provider, name) = written.trim().split_once('/').unwrap_or((written.trim(), ""));
        let provider = match (provider.to_lowercase().as_str(), name) {
            ("claude-local", _) => Provider::ClaudeLocal,
            ("codex-local", _) => Provider::CodexLocal,
            ("openai", name) if !name.is_empty() => Provider::OpenAi,
            ("anthropic", name) if !name.is_empty() => Provider::Anthropic,
            ("ollama", name) if !name.is_empty() => Provider::Ollama,
            _ => {
                return Err(
                    Error::invalid(format!("{written:?} is not a model")).hint(format!("write {}", Self::FORMS))
                );
            }
        };
        Ok(Self { provider, name: (!name.is_empty()).then(|| name.to_owned()) })
    }
}
