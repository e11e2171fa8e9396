//! Language models: their providers, their names and their token usage.

use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    OpenAi,
    Anthropic,
    Ollama,
    ClaudeLocal,
    CodexLocal,
}

/// A model, written as `provider/name`. Only `claude-local` and `codex-local` may omit the name.
pub struct Model {
    pub provider: Provider,
    pub name: Option<String>,
}

impl Model {
    /// The accepted spellings, for error messages.
    pub const FORMS: &str = "openai/NAME, anthropic/NAME, ollama/NAME, claude-local or codex-local";
    /// The variables that contain providers' API keys. Their values are always masked.
    pub const API_KEY_VARIABLES: [&str; 2] = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"];

    pub fn parse(text: &str) -> Result<Self> {
        let trimmed = text.trim();
        let (provider, name) = trimmed.split_once('/').unwrap_or((trimmed, ""));
        let has_name = !name.is_empty();
        let provider = match provider.to_lowercase().as_str() {
            "claude-local" => Provider::ClaudeLocal,
            "codex-local" => Provider::CodexLocal,
            "openai" if has_name => Provider::OpenAi,
            "anthropic" if has_name => Provider::Anthropic,
            "ollama" if has_name => Provider::Ollama,
            _ => return Err(Error::invalid(format!("{text:?} is not a model")).hint(format!("write {}", Self::FORMS))),
        };
        Ok(Self { provider, name: has_name.then(|| name.to_owned()) })
    }
}

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct TokenUsage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl std::ops::AddAssign for TokenUsage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}
