//! What is within a caller's reach, guards aside: the lists of agents and scripts, and what connectors relay.

use super::Policy;
use crate::catalog::Chain;
use crate::domain::{Agent, Audience, Call, Caller, DefinitionKind, Origin, Principal, Scope, Seat, Uses};
use crate::error::{Error, Result};

fn unless(allowed: bool, refusal: impl FnOnce() -> Error) -> Result<()> {
    if allowed { Ok(()) } else { Err(refusal()) }
}

impl Policy<'_, '_> {
    /// Whether the definition is one for this kind and this kind of caller, whatever any list says.
    pub(super) fn suits(&self, name: &str, chain: &Chain) -> Result<()> {
        let actual = DefinitionKind::of(name);
        let fits = self.kind == actual || self.kind == actual.listed_as();
        unless(fits, || Error::denied(format!("\"{name}\" is not of that kind")))?;
        match chain.audience() {
            Audience::Anyone => Ok(()),
            Audience::AgentsByName => {
                let agent = self.caller.agent.as_ref().and_then(|agent| self.catalog.agents.get(agent));
                let entries = agent.iter().flat_map(|agent| &agent.tools).flat_map(|tools| tools.entries());
                unless({ entries }.any(|entry| entry.text == name), || {
                    Error::denied(format!("\"{name}\" is off"))
                        .hint("set `code_mode = true` in hub.lua, or list it in an agent's `tools`")
                })
            }
            Audience::PersonsAgent if self.caller.agent.is_none() && self.from.is_none() => {
                Err(Error::denied(format!("\"{name}\" is for agents only")))
            }
            Audience::Person | Audience::PersonsAgent => {
                self.is_in_person().map_err(|why| why.about(format_args!("\"{name}\" is personal")))
            }
            Audience::Agents => unless(self.caller.agent.is_some(), || {
                Error::denied(format!("\"{name}\" is for agents only")).hint("at the shell, add `--agent NAME`")
            }),
        }
    }

    /// Whether the call is the person's own doing, or that of the agent that they talk to.
    fn is_in_person(&self) -> Result<()> {
        let Caller { principal, surface, .. } = self.caller;
        let is_trusted =
            self.catalog.settings.restricted_surfaces.contains(surface) && *principal != Principal::Anonymous;
        unless(is_trusted, || Error::denied("it is used only by someone signed in on a restricted surface"))?;
        let is_handed_on = |call: &Call| call.task.run.is_some() || (call.brief.is_some() && call.parent.is_some());
        unless(!self.from.is_some_and(|from| from.line().any(is_handed_on)), || {
            Error::denied("no delegate or flow may use it")
        })
    }

    /// Whether a caller that is no script has this tool within reach.
    pub(super) fn offered(&self, name: &str, chain: &Chain) -> Result<()> {
        let model = self.from.and_then(Call::governor).and_then(|call| call.brief.as_ref());
        unless(model.is_none_or(|brief| !brief.without_tools), || Error::denied("this model has no tools"))?;
        let is_at_hand = self.caller.surface.is_interactive();
        match (&self.caller.agent, chain.origin()) {
            (_, Origin::Agent(seat)) if self.kind == DefinitionKind::Agent => self.may_talk_to(seat),
            (Some(agent), _) => self.agent_lists(agent, name, chain),
            (None, Origin::Agent(seat)) => {
                Err(Error::denied(format!("\"{}\" is an agent, not a tool", seat.name)).hint("`hubrun ask` asks it"))
            }
            (None, Origin::Browser) => {
                unless(is_at_hand, || Error::denied("the browser is not offered to a client with no agent"))
            }
            (None, Origin::Connector { server, relayed: false }) => unless(is_at_hand, || {
                Error::denied(format!("the connector \"{server}\" does not relay \"{name}\""))
                    .hint("to allow it, set the connector's `relay`")
            }),
            (None, _) => unless(model.is_none() || name != "bash", || {
                Error::denied("only an agent that lists `bash` may use it")
            }),
        }
    }

    /// A caller that is fixed to an agent or a team talks to no other.
    fn may_talk_to(&self, seat: &Seat) -> Result<()> {
        let is_its_agent = self.caller.agent.is_none() || self.caller.agent == seat.agent;
        let is_in_its_team = match (&self.caller.team, &seat.team) {
            (Some(own), Some(other)) => own == other,
            (Some(_), None) => self.caller.agent.is_some() || self.is_teammate(seat),
            // In a team its agent would gain the teammates' tools.
            (None, Some(_)) => self.caller.agent.is_none(),
            (None, None) => true,
        };
        unless(is_its_agent && is_in_its_team, || {
            Error::denied(format!("\"{}\" is outside this caller's agent or team", seat.name))
        })
    }

    fn is_teammate(&self, seat: &Seat) -> bool {
        let team = self.caller.team.as_ref().and_then(|team| self.catalog.teams.get(team));
        team.is_some_and(|team| {
            seat.agent.as_ref() == Some(&seat.name)
                && team.has(&seat.name)
                && self.caller.agent.as_ref().is_none_or(|own| team.has(own))
        })
    }

    fn agent_lists(&self, agent_name: &String, name: &str, chain: &Chain) -> Result<()> {
        let agent = self.catalog.agents.get(agent_name);
        let (list, entry) = list_and_entry(name, chain.origin());
        let lists = |agent: &Agent| {
            let by_tools = match (&agent.tools, chain.origin()) {
                (_, Origin::Agent(seat)) => {
                    return agent.agents.contains(&seat.name) || (seat.name != agent.name && self.is_teammate(seat));
                }
                (Some(tools), origin) => tools.allows(name, origin),
                (None, _) => self.catalog.settings.agent.as_ref() == Some(agent_name) && name != "bash",
            };
            by_tools || (list == "flows" && agent.flows.iter().any(|listed| listed == entry))
        };
        let only_its_own = matches!(chain.widest_scope(), Scope::Agent(owner) if owner == agent_name);
        unless(
            only_its_own || chain.audience() == Audience::PersonsAgent || agent.is_some_and(|agent| lists(agent)),
            || {
                Error::denied(format!("agent \"{agent_name}\" does not list \"{entry}\""))
                    .at(agent.map(|agent| agent.source.place.clone()))
                    .hint(format!("to allow it, add \"{entry}\" to the agent's `{list}`"))
            },
        )
    }
}

/// Which list would give this, and by what entry.
fn list_and_entry<'a>(name: &'a str, origin: &'a Origin) -> (&'static str, &'a str) {
    match (origin, DefinitionKind::split(name)) {
        (Origin::Agent(seat), _) => ("agents", &seat.name),
        (_, (DefinitionKind::Agent, agent)) => ("agents", agent),
        (_, (DefinitionKind::Flow, flow)) => ("flows", flow),
        _ => ("tools", name),
    }
}

/// The answer is the same whether or not the tool exists, so it gives away no hidden name.
pub(super) fn script_lists(script: &Call, name: &str, chain: Option<&Chain>) -> Result<()> {
    let (by_name, uses) = (Origin::guess(name), &script.uses);
    let origin = chain.map_or(&by_name, |chain| chain.origin());
    if *origin == Origin::Browser {
        return unless(!uses.browser.is_empty(), || {
            Uses::refusal(&script.file, "browser", "https://example.com", "the browser")
        });
    }
    let (list, entry) = list_and_entry(name, origin);
    let has = |listed: &[String]| listed.iter().any(|listed| listed == entry);
    let allowed = match list {
        "agents" => has(&uses.agents),
        _ => uses.tools.allows(name, origin) || (list == "flows" && has(&uses.flows)),
    };
    unless(allowed, || Uses::refusal(&script.file, list, entry, format_args!("\"{entry}\"")))
}
