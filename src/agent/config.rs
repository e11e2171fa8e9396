//! Works out the model, the instructions and the turn limit for one call to an agent.

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::domain::{Agent, Call, Model};
use crate::error::{Error, Result};

const DEFAULT_INSTRUCTIONS: &str = "Use your tools where they help to answer.";

pub struct AgentConfig {
    /// An error here matters only once a real model is asked. A test's fake needs none.
    pub(super) model: Result<Model>,
    /// The system prompt, with secrets masked.
    pub(super) instructions: String,
    pub(super) max_turns: u32,
}

impl AgentConfig {
    /// A model that this call or an outer one asks for wins over the agent's model, which wins over the hub's.
    pub fn for_call(catalog: &Catalog, call: &Call) -> Result<Self> {
        let agent = call.context.caller.agent.as_ref().and_then(|name| catalog.agents.get(name)).map(Arc::as_ref);
        let requested_model = call.self_and_ancestors().find_map(|outer| outer.agent_options.as_ref()?.model.clone());
        let model = requested_model
            .map(|name| Model::parse(&name))
            .or_else(|| agent?.model.clone().map(Ok))
            .or_else(|| Self::default_model(catalog))
            .unwrap_or_else(|| Err(no_model_error()));
        let instructions = call.context.mask.text(&system_prompt(catalog, call, agent)).into_owned();
        let max_turns = agent.map_or(Agent::DEFAULT_MAX_TURNS, |agent| agent.max_turns);
        Ok(Self { model, instructions, max_turns })
    }

    pub fn default_model(catalog: &Catalog) -> Option<Result<Model>> {
        let from_variable = || catalog.environment.setting("HUBRUN_MODEL").map(|name| Model::parse(&name));
        catalog.settings.model.clone().map(Ok).or_else(from_variable)
    }
}

fn no_model_error() -> Error {
    let hint = format!("set `model` in hub.lua or on the agent, or HUBRUN_MODEL in .env, to {}", Model::FORMS);
    Error::invalid("no model is set").hint(hint)
}

/// Joins the instructions of the agent, its team and the caller, and the required type of the answer.
fn system_prompt(catalog: &Catalog, call: &Call, agent: Option<&Agent>) -> String {
    let options = call.agent_options.clone().unwrap_or_default();
    let mut paragraphs = Vec::new();
    if !options.without_tools {
        let agent_instructions = match agent {
            Some(agent) => agent.instructions.clone().or(agent.description.clone()),
            None => catalog.settings.description.clone(),
        };
        paragraphs.extend(agent_instructions);
        let team = call.context.caller.team.as_ref().and_then(|name| catalog.teams.get(name));
        paragraphs.extend(team.and_then(|team| team.instructions.clone()));
    }
    paragraphs.extend(options.extra_instructions);
    if let Some(returns) = options.returns {
        paragraphs
            .push(format!("Your final answer must be only JSON that matches this JSON Schema: {}", returns.json()));
    }
    let prompt = paragraphs.join("\n\n");
    if prompt.trim().is_empty() { DEFAULT_INSTRUCTIONS.to_owned() } else { prompt }
}
