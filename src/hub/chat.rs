//! A person's question to an agent, from any surface.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{Hub, Request};
use crate::domain::{Agent, AgentOptions, Caller, DefinitionKind, Elicitor, Event, Observer, Origin, Usage};
use crate::error::{Error, Result};
use crate::value::{Value, json};

#[derive(Default)]
pub(crate) struct ChatRequest {
    /// An agent or a team. With none it is whom the caller talks to by default.
    pub to: Option<String>,
    pub prompt: String,
    pub agent_options: AgentOptions,
    pub observer: Option<Observer>,
    pub elicitor: Option<Arc<dyn Elicitor>>,
    pub cancel: CancellationToken,
}

/// What `ask --json` prints. The calls and the usage include those of delegates.
#[derive(Clone, Default, Serialize)]
pub(crate) struct ChatResponse {
    pub text: String,
    pub calls: Vec<ModelCall>,
    pub usage: Usage,
}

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
    fn note(&mut self, event: &Event) {
        match *event {
            Event::Used(usage) => self.usage += usage,
            Event::ToolStarted { id, agent, name, args } => self.calls.push(ModelCall {
                id: id.to_owned(),
                tool: name.to_owned(),
                agent: agent.map(String::from),
                args: args.clone(),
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
    pub(crate) async fn chat(
        &self,
        caller: &Caller,
        ChatRequest { to, prompt, agent_options, observer, elicitor, cancel }: ChatRequest,
    ) -> Result<ChatResponse> {
        let answer = Arc::new(Mutex::new(ChatResponse::default()));
        let noted = answer.clone();
        let observer: Observer = Arc::new(move |event| {
            noted.lock().note(&event);
            if let Some(outer) = &observer {
                outer(event);
            }
        });
        let tool = Agent::tool_name(to.as_deref().unwrap_or(self.snapshot().catalog().default_chat_target(caller)));
        let request = Request::new(caller.clone(), &tool, json!({ "prompt": prompt }));
        let output = self.request(Request {
            kind: DefinitionKind::Agent,
            agent_options,
            elicitor,
            observer: Some(observer),
            cancel: Some(&cancel),
            ..request
        });
        let text = output.await?.text();
        Ok(ChatResponse { text, ..answer.lock().clone() })
    }

    /// The names of the agents and teams that `caller` may talk to, its default first.
    pub(crate) fn chat_targets(&self, caller: &Caller) -> Vec<String> {
        let snapshot = self.snapshot();
        let seats =
            snapshot.list_kind(DefinitionKind::Agent, caller).into_iter().filter_map(|listed| match listed.origin {
                Origin::Agent(target) => Some(target),
                _ => None,
            });
        let mut names: Vec<_> = seats
            .filter(|target| {
                target.name != Agent::DEFAULT || target.agent.as_ref().is_none_or(|agent| *agent == target.name)
            })
            .map(|target| target.name)
            .collect();
        names.sort_by_key(|name| name != snapshot.catalog().default_chat_target(caller));
        names
    }
}
