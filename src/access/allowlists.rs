//! The rules besides permissions: a definition's audience, the allowlists of agents and scripts, and what connectors
//! relay.

use super::Policy;
use crate::catalog::Chain;
use crate::domain::{Agent, AgentTarget, Audience, Call, DefinitionKind, Origin, Principal, Scope, Surface, Uses};
use crate::error::{Error, Result};

impl Policy<'_, '_> {
    /// Whether the definition is meant for this kind of caller, whatever any allowlist says.
    pub(super) fn check_audience(&self, name: &str, chain: &Chain) -> Result<()> {
        let is_agent = self.caller.agent.is_some();
        let agents_only = || {
            Error::denied(format!("\"{name}\" can be called only by an agent")).hint("at the shell, add `--agent NAME`")
        };
        match chain.audience() {
            Audience::Anyone => Ok(()),
            Audience::Agents if is_agent => Ok(()),
            Audience::Agents => Err(agents_only()),
            Audience::AgentsByName if self.agent_lists_by_name(name) => Ok(()),
            Audience::AgentsByName => Err(Error::denied(format!("\"{name}\" is turned off"))
                .hint("set `code_mode = true` in hub.lua, or list it in an agent's `tools`")),
            // No token or command can be on this surface.
            Audience::Triggers if self.parent.is_none() && self.caller.surface == Surface::Workflow => Ok(()),
            Audience::Triggers => Err(Error::denied(format!(
                "\"{name}\" has `callable = false`, so only its schedule or webhook starts it"
            ))),
            Audience::PersonsAgent if !is_agent && self.parent.is_none() => Err(agents_only()),
            Audience::Person | Audience::PersonsAgent => {
                self.check_in_person().map_err(|reason| reason.about(format_args!("\"{name}\" is personal")))
            }
        }
    }

    /// A glob does not count.
    fn agent_lists_by_name(&self, name: &str) -> bool {
        let agent = self.caller.agent.as_ref().and_then(|agent| self.catalog.agents.get(agent));
        let Some(tools) = agent.and_then(|agent| agent.tools.as_ref()) else { return false };
        tools.entries().iter().any(|entry| entry.text == name)
    }

    /// Whether the call is made by the person, or by the agent that they talk to.
    fn check_in_person(&self) -> Result<()> {
        if !self.permissions.is_on_trusted_surface() || self.caller.principal == Principal::Anonymous {
            return Err(Error::denied(
                "only a signed-in person can use it, on a surface listed in the hub's `restricted_surfaces`",
            ));
        }
        for call in self.parent.into_iter().flat_map(Call::self_and_ancestors) {
            let is_delegate = call.agent_options.is_some() && call.parent.is_some();
            if is_delegate || call.context.run.is_some() {
                return Err(Error::denied("a delegated agent or a flow cannot use it"));
            }
        }
        Ok(())
    }

    /// Whether a client, a person or a model is offered the definition. A script has its `uses` instead.
    pub(super) fn check_offered(&self, name: &str, chain: &Chain) -> Result<()> {
        let model = self.parent.and_then(Call::allowlist_owner).and_then(|call| call.agent_options.as_ref());
        if model.is_some_and(|options| options.without_tools) {
            return Err(Error::denied("this model has no tools"));
        }
        if self.parent.is_none() && self.caller.route_tools.is_some_and(|tools| !tools.contains(&name)) {
            return Err(Error::denied(format!("\"{name}\" is not offered at this address")));
        }
        if let Origin::Agent(target) = chain.origin()
            && self.kind == DefinitionKind::Agent
        {
            return self.check_may_chat_with(target);
        }
        if let Some(agent) = &self.caller.agent {
            return self.check_agent_allowlist(agent, name, chain);
        }
        let is_interactive = self.caller.surface.is_interactive();
        match chain.origin() {
            Origin::Agent(target) => Err(Error::denied(format!("\"{}\" is an agent, not a tool", target.name))
                .hint("to ask an agent, use `hubrun ask`")),
            Origin::Browser if !is_interactive => {
                Err(Error::denied("the browser is offered only to a client that acts as an agent"))
            }
            Origin::Connector { server, relayed: false } if !is_interactive => {
                Err(Error::denied(format!("the connector \"{server}\" does not relay \"{name}\""))
                    .hint("to allow it, set the connector's `relay`"))
            }
            _ if name == "bash" && model.is_some() => Err(Error::denied("only an agent that lists `bash` may use it")),
            _ => Ok(()),
        }
    }

    /// A caller that is fixed to an agent or a team chats with no other.
    fn check_may_chat_with(&self, target: &AgentTarget) -> Result<()> {
        let is_own_agent = self.caller.agent.is_none() || self.caller.agent == target.agent;
        let is_in_own_team = match (&self.caller.team, &target.team) {
            (Some(own), Some(other)) => own == other,
            (Some(_), None) => self.caller.agent.is_some() || self.is_teammate(target),
            // In a team, the caller's agent would gain its teammates' tools.
            (None, Some(_)) => self.caller.agent.is_none(),
            (None, None) => true,
        };
        if is_own_agent && is_in_own_team {
            return Ok(());
        }
        Err(Error::denied(format!("\"{}\" is outside this caller's agent or team", target.name)))
    }

    fn is_teammate(&self, target: &AgentTarget) -> bool {
        let Some(team) = self.caller.team.as_ref().and_then(|team| self.catalog.teams.get(team)) else { return false };
        let is_single_agent = target.agent.as_ref() == Some(&target.name);
        let is_caller_in_team = self.caller.agent.as_ref().is_none_or(|agent| team.has_member(agent));
        is_single_agent && is_caller_in_team && team.has_member(&target.name)
    }

    fn check_agent_allowlist(&self, agent_name: &str, name: &str, chain: &Chain) -> Result<()> {
        let agent = self.catalog.agents.get(agent_name);
        let is_in_agents_folder = matches!(chain.widest_scope(), Scope::Agent(owner) if owner == agent_name);
        let is_listed = agent.is_some_and(|agent| self.agent_lists(agent, name, chain.origin()));
        if is_in_agents_folder || is_listed || chain.audience() == Audience::PersonsAgent {
            return Ok(());
        }
        let AllowlistEntry { list, entry } = AllowlistEntry::for_definition(name, chain.origin());
        Err(Error::denied(format!("agent \"{agent_name}\" does not list \"{entry}\""))
            .at(agent.map(|agent| agent.source.location.clone()))
            .hint(format!("to allow it, add \"{entry}\" to the agent's `{list}`")))
    }

    fn agent_lists(&self, agent: &Agent, name: &str, origin: &Origin) -> bool {
        if let Origin::Agent(target) = origin {
            return agent.agents.contains(&target.name) || (target.name != agent.name && self.is_teammate(target));
        }
        if lists_flow(&agent.flows, name) || (agent.has_all_connectors && matches!(origin, Origin::Connector { .. })) {
            return true;
        }
        match &agent.tools {
            Some(tools) => tools.allows(name, origin),
            // Without a list, the hub's default agent has every tool but `bash`, and any other agent has none.
            None => self.catalog.settings.agent.as_ref() == Some(&agent.name) && name != "bash",
        }
    }

    /// The answer is the same whether or not the tool exists, so it gives away no hidden name.
    pub(super) fn check_script_uses(&self, script: &Call, name: &str) -> Result<()> {
        let uses = &script.uses;
        let guessed_origin = Origin::from_name(name);
        let origin = self.catalog.resolve(name, self.caller).map_or(&guessed_origin, |chain| chain.origin());
        if *origin == Origin::Browser {
            if uses.browser.is_empty() {
                return Err(Uses::refusal(&script.file, "browser", "https://example.com", "the browser"));
            }
            return Ok(());
        }
        let AllowlistEntry { list, entry } = AllowlistEntry::for_definition(name, origin);
        let is_listed = match DefinitionKind::of(name) {
            DefinitionKind::Agent => uses.agents.iter().any(|agent| agent == entry),
            DefinitionKind::Database => uses.sql.iter().any(|database| database == entry),
            _ => uses.tools.allows(name, origin) || lists_flow(&uses.flows, name),
        };
        if is_listed { Ok(()) } else { Err(Uses::refusal(&script.file, list, entry, format_args!("\"{entry}\""))) }
    }
}

fn lists_flow(flows: &[String], qualified_name: &str) -> bool {
    DefinitionKind::Flow.unqualify(qualified_name).is_some_and(|name| flows.iter().any(|flow| flow == name))
}

/// What a user would write to allow a definition.
struct AllowlistEntry<'a> {
    list: &'static str,
    entry: &'a str,
}

impl<'a> AllowlistEntry<'a> {
    fn for_definition(name: &'a str, origin: &'a Origin) -> Self {
        match (origin, DefinitionKind::split(name)) {
            (Origin::Agent(target), _) => Self { list: "agents", entry: &target.name },
            (_, (DefinitionKind::Agent, agent)) => Self { list: "agents", entry: agent },
            (_, (DefinitionKind::Flow, flow)) => Self { list: "flows", entry: flow },
            (_, (DefinitionKind::Database, database)) => Self { list: "sql", entry: database },
            _ => Self { list: "tools", entry: name },
        }
    }
}
