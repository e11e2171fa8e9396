//! Which model an agent runs on, and what it is told.

use crate::catalog::Catalog;
use crate::domain::{Agent, Call, Model};
use crate::error::{Error, Result};

pub struct AgentConfig {
    pub(super) model: Option<String>,
    pub(super) instructions: String,
    pub(super) max_turns: u32,
}

impl AgentConfig {
    pub fn of(catalog: &Catalog, call: &Call) -> Result<Self> {
        let (caller, agent_options) = (&call.context.caller, call.agent_options.clone().unwrap_or_default());
        let agent = caller.agent.as_ref().and_then(|name| catalog.agents.get(name));
        let team = caller.team.as_ref().and_then(|name| catalog.teams.get(name));
        let chosen = call.self_and_ancestors().find_map(|outer| outer.agent_options.as_ref()?.model.clone());
        let model = chosen.or_else(|| agent?.model.clone()).or_else(|| Self::model_of_hub(catalog));
        let own = agent.map_or(catalog.settings.description.clone(), |agent| {
            agent.instructions.clone().or(agent.description.clone())
        });
        let typed = agent_options
            .returns
            .map(|returns| format!("Your final answer is JSON alone, of this JSON Schema: {}", returns.json()));
        let mut parts = vec![own, team.and_then(|team| team.instructions.clone())];
        parts.retain(|_| !agent_options.without_tools);
        let instructions =
            parts.into_iter().chain([agent_options.notes, typed]).flatten().collect::<Vec<_>>().join("\n\n");
        let instructions =
            if instructions.trim().is_empty() { "Use your tools where they help to answer." } else { &instructions };
        let max_turns = agent.map_or(Agent::DEFAULT_MAX_TURNS, |agent| agent.max_turns);
        Ok(Self { model, instructions: call.context.mask.text(instructions).into_owned(), max_turns })
    }

    pub fn model_of_hub(catalog: &Catalog) -> Option<String> {
        catalog.settings.model.clone().or_else(|| catalog.environment.setting("HUBRUN_MODEL"))
    }

    pub(super) fn model(&self) -> Result<Model> {
        let none = || {
            Error::invalid("no model is set")
                .hint(format!("set `model` in hub.lua or on the agent, or HUBRUN_MODEL in .env, to {}", Model::FORMS))
        };
        Model::parse(self.model.as_ref().ok_or_else(none)?)
    }
}
