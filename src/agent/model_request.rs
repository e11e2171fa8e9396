//! A request to a model as an effect. This is where the provider is chosen.

use super::failure::{Cause, Failure};
use super::local::{claude, codex};
use super::session::AgentSession;
use super::telemetry::ObservedRequest;
use super::{api, fakes};
use crate::domain::{Effect, Fakes, FinishReason, Impact, Message, Model, Provider, Role};
use crate::error::Result;

/// Asks the agent's model for its next answer, and runs the tool calls that it makes on the way.
pub struct ModelRequest<'a>(pub &'a AgentSession<'a>);

impl Effect for ModelRequest<'_> {
    type Output = Message;

    /// The tools that the model calls declare their own effects.
    fn impact(&self) -> Impact {
        Impact::ReadOnly
    }

    fn dry_run(self) -> Result<Message> {
        Ok(Message::new(Role::Assistant, ""))
    }

    async fn fake(self, fakes: &Fakes) -> Result<Message> {
        Ok(Message::new(Role::Assistant, fakes::converse(self.0, fakes).await?))
    }

    async fn run(self) -> Result<Message> {
        let Self(session) = self;
        // Each attempt goes on from the transcript, so no call is repeated.
        loop {
            let model = session.model()?;
            session.usage.check_budget()?;
            let Failure { error, cause } = match converse(session, model).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            match cause {
                Cause::Unavailable if let Some(next) = session.next_fallback() => {
                    session.warn(&format!("{model} is unavailable, so {next} takes over: {}", error.message()));
                    session.fall_back();
                }
                Cause::ContextFull if session.transcript.shorten() => {}
                Cause::ContextFull | Cause::Refused => {
                    session.transcript.omit_newest();
                    if cause == Cause::Refused {
                        session.report_stop(FinishReason::ContentFilter);
                    }
                    return Err(error);
                }
                _ => return Err(error),
            }
        }
    }
}

async fn converse(session: &AgentSession<'_>, model: &Model) -> Result<Message, Failure> {
    if !matches!(model.provider, Provider::ClaudeLocal | Provider::CodexLocal) {
        return api::converse(session, model).await;
    }
    // The program runs the loop itself, so all of it counts as one request.
    let request = ObservedRequest::begin(session, model);
    let text = request.end(match model.provider {
        Provider::ClaudeLocal => claude::converse(session, model).await,
        _ => codex::converse(session, model).await,
    })?;
    Ok(Message::new(Role::Assistant, text))
}
