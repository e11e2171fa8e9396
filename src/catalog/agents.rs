//! Agents and teams as tools, so that asking one passes the gate like any call.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;

use super::Catalog;
use crate::domain::{
    Agent, AgentTarget, Call, Caller, DefinitionKind, Guard, Handler, HandlerEffect, Origin, Output, Scope, Source,
    Tool,
};
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value::{Value, json};

static PARAMS: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let prompt = json!({ "type": "string", "description": "The task or question, with all that is needed to do it" });
    Schema::new(
        json!({ "type": "object", "properties": { "prompt": prompt }, "required": ["prompt"], "additionalProperties": false }),
    )
});

impl Catalog {
    /// Of an agent and a team with one name, the agent is the one that is asked.
    pub(super) fn add_agent_tools(&mut self) {
        let default = self.settings.agent.as_ref().and_then(|name| self.agents.get(name));
        let source = Source::built_in("(built-in)");
        let target = |name: &str, agent: Option<&String>, team: Option<&String>| AgentTarget {
            name: name.to_owned(),
            agent: agent.cloned(),
            team: team.cloned(),
        };
        let restricted = default.map_or(&[][..], |agent| &agent.restricted);
        let mut tools = vec![self.tool_for(
            target(Agent::DEFAULT, self.settings.agent.as_ref(), None),
            &source,
            &self.settings.description,
            restricted,
        )];
        for team in self.teams.values() {
            let mut tool = self.tool_for(
                target(&team.name, team.lead.as_ref(), Some(&team.name)),
                &team.source,
                &team.description,
                &team.restricted,
            );
            tool.guard.restricted.extend(
                team.lead.iter().filter_map(|lead| self.agents.get(lead)).flat_map(|lead| lead.restricted.clone()),
            );
            tool.disabled =
                team.lead.is_none().then(|| Error::failed(format!("team \"{}\" has no `lead` to ask", team.name)));
            tools.push(tool);
        }
        for agent in self.agents.values() {
            tools.push(self.tool_for(
                target(&agent.name, Some(&agent.name), None),
                &agent.source,
                &agent.description,
                &agent.restricted,
            ));
        }
        self.tools.retain(|name, _| DefinitionKind::of(name) != DefinitionKind::Agent);
        self.tools.extend(tools.into_iter().map(|tool| (tool.name.clone(), vec![Arc::new(tool)])));
    }

    fn tool_for(
        &self,
        target: AgentTarget,
        source: &Source,
        description: &Option<String>,
        restricted: &[String],
    ) -> Tool {
        let about = description.as_ref().map(|text| format!(" {text}")).unwrap_or_default();
        Tool {
            description: Some(format!("Hand work to \"{}\", and get its answer.{about}", target.name)),
            params: Some(PARAMS.clone()),
            timeout: Some(self.settings.limits.ask.0),
            guard: Guard { restricted: restricted.to_vec(), approval: None },
            handler: Some(Arc::new(Converse)),
            ..Tool::new(Agent::tool_name(&target.name), Scope::Global, source.clone(), Origin::Agent(target))
        }
    }

    /// Whom a caller talks to unless it names someone: its own agent, its team's lead, or the default agent.
    pub fn default_chat_target<'a>(&'a self, caller: &'a Caller) -> &'a str {
        let lead = || self.teams.get(caller.team.as_ref()?)?.lead.as_deref().or(caller.team.as_deref());
        caller.agent.as_deref().or_else(lead).or(self.settings.agent.as_deref()).unwrap_or(Agent::DEFAULT)
    }
}

struct Converse;

#[async_trait]
impl Handler for Converse {
    fn effect(&self, _: &Call) -> HandlerEffect {
        HandlerEffect::Indirect
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        call.context.hub.run_agent(call.clone(), args["prompt"].as_str().unwrap_or_default()).await
    }
}
