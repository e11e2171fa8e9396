//! A person's question to an agent, from any surface.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::Hub;
use super::request::HubRequest;
use crate::domain::{
    Agent, AgentOptions, Caller, DefinitionKind, Elicitor, Event, FinishReason, Observer, Origin, TokenUsage,
};
use crate::error::{Error, Result};
use crate::telemetry::Span;
use crate::value::{Value, json};

#[derive(Default)]
pub(crate) struct ChatRequest {
    /// The agent or team to ask. `None` means the caller's default.
    pub to: Option<String>,
    pub prompt: String,
    /// The name of the caller's stored conversation to carry on. It is created if it does not exist.
    pub conversation: Option<String>,
    pub agent_options: AgentOptions,
    pub observer: Option<Observer>,
    pub elicitor: Option<Arc<dyn Elicitor>>,
    pub cancel: CancellationToken,
    /// Whether a refusal gives a response with its `refusal`, and not an error.
    pub accepts_refusal: bool,
    /// The caller's span.
    pub span: Span,
}

/// What `ask --json` prints. The calls and the usage include those of delegates.
#[derive(Clone, Default, Serialize)]
pub(crate) struct ChatResponse {
    pub text: String,
    pub calls: Vec<ModelCall>,
    pub usage: TokenUsage,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub finish_reason: FinishReason,
    #[serde(skip)]
    pub refusal: Option<String>,
}

/// A tool call that a model made.
#[derive(Clone, Serialize)]
pub(crate) struct ModelCall {
    #[serde(skip)]
    id: String,
    pub tool: String,
    agent: Option<String>,
    args: Value,
    pub outcome: &'static str,
    approval: Option<String>,
}

impl ChatResponse {
    fn record(&mut self, event: &Event) {
        match *event {
            Event::TokensUsed(usage) => self.usage += usage,
            Event::AnswerStopped(reason) => self.finish_reason = reason,
            Event::Warning { text } => self.warnings.push(text.to_owned()),
            Event::ToolStarted { id, agent, name, args } => self.calls.push(ModelCall {
                id: id.to_owned(),
                tool: name.to_owned(),
                agent: agent.map(String::from),
                args: args.clone(),
                // This stands if the call never ends.
                outcome: "cancelled",
                approval: None,
            }),
            Event::ToolEnded { id, result, .. } => {
                if let Some(call) = self.calls.iter_mut().rfind(|call| call.id == id) {
                    call.outcome = result.map_or_else(|error| error.kind().as_str(), |_| "ok");
                    call.approval = result.err().and_then(Error::approval).map(String::from);
                }
            }
            _ => {}
        }
    }
}

impl Hub {
    pub(crate) async fn chat(&self, caller: &Caller, mut chat: ChatRequest) -> Result<ChatResponse> {
        match chat.conversation.take() {
            Some(name) => self.chat_in_conversation(caller, &name, chat).await,
            None => self.ask_agent(caller, chat).await,
        }
    }

    pub(super) async fn ask_agent(&self, caller: &Caller, chat: ChatRequest) -> Result<ChatResponse> {
        let ChatRequest { to, prompt, agent_options, observer, elicitor, cancel, accepts_refusal, span, .. } = chat;
        let response = Arc::new(Mutex::new(ChatResponse::default()));
        let tool = match &to {
            Some(name) => Agent::tool_name(name),
            None => Agent::tool_name(self.snapshot().catalog().default_chat_target(caller)),
        };
        let request = HubRequest {
            kind: DefinitionKind::Agent,
            agent_options,
            elicitor,
            span,
            observer: Some(record_events(response.clone(), observer)),
            cancel: Some(&cancel),
            ..HubRequest::new(caller.clone(), &tool, json!({ "prompt": prompt }))
        };
        let result = self.request(request).await;
        let response = response.lock().clone();
        match result {
            Ok(output) => Ok(ChatResponse { text: output.text(), ..response }),
            Err(error) if accepts_refusal && response.finish_reason == FinishReason::ContentFilter => {
                Ok(ChatResponse { refusal: Some(error.message().to_owned()), ..response })
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the names of the agents and teams that `caller` may talk to, with its default first.
    pub(crate) fn chat_targets(&self, caller: &Caller) -> Vec<String> {
        let snapshot = self.snapshot();
        let mut names = Vec::new();
        for tool in snapshot.list_kind(DefinitionKind::Agent, caller) {
            let Origin::Agent(target) = tool.origin else { continue };
            // If the default stands for a declared agent, only that agent's name is listed.
            let is_alias =
                target.name == Agent::DEFAULT && target.agent.as_ref().is_some_and(|agent| *agent != target.name);
            if !is_alias {
                names.push(target.name);
            }
        }
        let default_target = snapshot.catalog().default_chat_target(caller);
        names.sort_by_key(|name| name != default_target);
        names
    }
}

/// Returns an observer that records tool calls and usage in `response`, and passes every event on to `next`.
fn record_events(response: Arc<Mutex<ChatResponse>>, next: Option<Observer>) -> Observer {
    Arc::new(move |event| {
        response.lock().record(&event);
        if let Some(next) = &next {
            next(event);
        }
    })
}
