//! A request to a model as an effect. This is where the provider is chosen.

use super::api::anthropic::AnthropicApi;
use super::api::chat_completions::OpenAiApi;
use super::local::{claude, codex};
use super::session::AgentSession;
use super::{api, fakes};
use crate::domain::{ChatMessage, Effect, Fakes, Impact, Provider};
use crate::error::Result;

/// Asks the agent's model for its next answer, and runs the tool calls that it makes on the way.
pub struct ModelRequest<'a> {
    pub session: &'a AgentSession<'a>,
    /// It ends with the user's message.
    pub conversation: &'a [ChatMessage],
}

impl Effect for ModelRequest<'_> {
    type Output = String;

    /// The tools that the model calls declare their own effects.
    fn impact(&self) -> Impact {
        Impact::ReadOnly
    }

    fn dry_run(self) -> Result<String> {
        Ok(String::new())
    }

    async fn fake(self, fakes: &Fakes) -> Result<String> {
        fakes::converse(self.session, fakes, self.conversation).await
    }

    async fn run(self) -> Result<String> {
        let Self { session, conversation } = self;
        let model = session.config.model.clone()?;
        let environment = session.call.context.hub.environment();
        match model.provider {
            Provider::OpenAi | Provider::Ollama | Provider::Azure | Provider::Gemini | Provider::OpenRouter => {
                let api = OpenAiApi(api::Endpoint::new(environment, &model)?);
                api::converse(session, &api, conversation).await
            }
            Provider::Anthropic => {
                let api = AnthropicApi(api::Endpoint::new(environment, &model)?);
                api::converse(session, &api, conversation).await
            }
            Provider::ClaudeLocal => claude::converse(session, model, conversation).await,
            Provider::CodexLocal => codex::converse(session, model, conversation).await,
        }
    }
}
