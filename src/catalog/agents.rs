//! Agents and teams as tools, so that asking one passes the gate like any call.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;

use super::Catalog;
use crate::domain::{
    Agent, AgentTarget, Call, Caller, DefinitionKind, DefinitionSource, Guard, Handler, HandlerEffect, Origin, Output,
    Scope, Team, Tool,
};
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value::{Value, json};

static AGENT_PARAMS: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let prompt = json!({ "type": "string", "description": "The task or question, with all that is needed to do it" });
    Schema::new(json!({
        "type": "object",
        "properties": { "prompt": prompt },
        "required": ["prompt"],
        "additionalProperties": false,
    }))
});

impl Catalog {
    /// Replaces the tools of all agents and teams. If an agent and a team have the same name, the agent wins.
    pub(super) fn add_agent_tools(&mut self) {
        let mut tools = vec![self.default_agent_as_tool()];
        tools.extend(self.teams.values().map(|team| self.team_as_tool(team)));
        tools.extend(self.agents.values().map(|agent| self.agent_as_tool(agent)));
        self.tools.retain(|name, _| DefinitionKind::of(name) != DefinitionKind::Agent);
        for tool in tools {
            self.tools.insert(tool.name.clone(), vec![Arc::new(tool)]);
        }
    }

    fn default_agent_as_tool(&self) -> Tool {
        let agent = self.settings.agent.as_ref().and_then(|name| self.agents.get(name));
        let restricted = agent.map_or(&[][..], |agent| &agent.restricted);
        let target = AgentTarget { name: Agent::DEFAULT.to_owned(), agent: self.settings.agent.clone(), team: None };
        self.target_as_tool(target, &DefinitionSource::built_in("(built-in)"), &self.settings.description, restricted)
    }

    /// Asking a team asks its lead, so it needs the permissions of both.
    fn team_as_tool(&self, team: &Team) -> Tool {
        let target = AgentTarget { name: team.name.clone(), agent: team.lead.clone(), team: Some(team.name.clone()) };
        let mut tool = self.target_as_tool(target, &team.source, &team.description, &team.restricted);
        let Some(lead_name) = &team.lead else {
            tool.disabled = Some(Error::failed(format!("team \"{}\" has no `lead` to ask", team.name)));
            return tool;
        };
        if let Some(lead) = self.agents.get(lead_name) {
            tool.guard.restricted.extend_from_slice(&lead.restricted);
        }
        tool
    }

    fn agent_as_tool(&self, agent: &Agent) -> Tool {
        let target = AgentTarget { name: agent.name.clone(), agent: Some(agent.name.clone()), team: None };
        self.target_as_tool(target, &agent.source, &agent.description, &agent.restricted)
    }

    fn target_as_tool(
        &self,
        target: AgentTarget,
        source: &DefinitionSource,
        description: &Option<String>,
        restricted: &[String],
    ) -> Tool {
        let details = description.as_ref().map(|text| format!(" {text}")).unwrap_or_default();
        Tool {
            description: Some(format!("Hand work to \"{}\", and get its answer.{details}", target.name)),
            params: Some(AGENT_PARAMS.clone()),
            timeout: Some(self.settings.limits.ask.0),
            guard: Guard { restricted: restricted.to_vec(), approval: None },
            handler: Some(Arc::new(RunAgent)),
            ..Tool::new(Agent::tool_name(&target.name), Scope::Global, source.clone(), Origin::Agent(target))
        }
    }

    /// Returns whom a caller talks to if it names nobody: its agent, its team's lead, or the hub's default agent.
    pub fn default_chat_target<'a>(&'a self, caller: &'a Caller) -> &'a str {
        if let Some(agent) = &caller.agent {
            return agent;
        }
        if let Some(team_name) = &caller.team
            && let Some(team) = self.teams.get(team_name)
        {
            return team.lead.as_deref().unwrap_or(team_name);
        }
        self.settings.agent.as_deref().unwrap_or(Agent::DEFAULT)
    }
}

struct RunAgent;

#[async_trait]
impl Handler for RunAgent {
    fn effect(&self, _: &Call) -> HandlerEffect {
        HandlerEffect::Indirect
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        call.context.hub.run_agent(call.clone(), args["prompt"].as_str().unwrap_or_default()).await
    }
}
