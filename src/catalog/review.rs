//! What can only be seen with all of a hub's files side by side.

use super::Catalog;
use crate::domain::{Agent, Allowlist, BrowserSettings, DefinitionKind, Origin, Scope, Source, Tool};
use crate::error::{Error, Location};
use crate::secrets::Secrets;

impl Catalog {
    /// Names that point at nothing. They fail `check`, and are warnings elsewhere.
    pub fn dangling_references(&self) -> Vec<Error> {
        let mut found = Vec::new();
        let mut report = |source: &Source, errors: Vec<Error>| {
            found.extend(errors.into_iter().map(|error| error.at(source.location.clone())));
        };
        for tool in self.all_tools() {
            let about = format!("{} \"{}\"", tool.keyword(), tool.name);
            report(&tool.source, self.unknown_owners(&about, [tool.scope.clone()]));
            report(&tool.source, self.nothing_to_wrap(tool).into_iter().collect());
            if let Some(uses) = &tool.uses {
                if tool.origin == Origin::External && self.settings.sandbox {
                    report(
                        &tool.source,
                        self.layout
                            .sandbox_paths(uses, &self.settings)
                            .err()
                            .map(|error| error.about(&about))
                            .into_iter()
                            .collect(),
                    );
                }
                report(&tool.source, self.unknown_tools(&about, &uses.tools));
                report(&tool.source, self.unknown_agents(&about, &uses.agents));
                let no_browser = !uses.browser.is_empty() && self.settings.browser.is_none();
                report(
                    &tool.source,
                    Vec::from_iter(no_browser.then(|| {
                        Error::invalid(format!("{about} uses the browser, which is off"))
                            .hint("set `browser = true` in hub.lua")
                    })),
                );
                report(&tool.source, self.unknown_owners(&about, uses.flows.iter().cloned().map(Scope::Flow)));
            }
        }
        for agent in self.agents.values() {
            let about = format!("agent \"{}\"", agent.name);
            report(&agent.source, agent.tools.iter().flat_map(|list| self.unknown_tools(&about, list)).collect());
            report(&agent.source, self.unknown_agents(&about, &agent.agents));
            report(&agent.source, self.unknown_owners(&about, agent.flows.iter().cloned().map(Scope::Flow)));
        }
        for team in self.teams.values() {
            let people = team.lead.iter().chain(&team.members).cloned().map(Scope::Agent);
            report(&team.source, self.unknown_owners(&format!("team \"{}\"", team.name), people));
        }
        let mut of_hub = self.unknown_owners("the hub's `agent`", self.settings.agent.clone().map(Scope::Agent));
        if let Some(name) = self.settings.notify.as_ref().filter(|name| self.definitions(name).is_empty()) {
            of_hub.push(
                Error::invalid(format!("the hub's `notify`: there is no tool \"{name}\"")).suggest(name, self.names()),
            );
        }
        found.extend(of_hub.into_iter().map(|error| error.at(self.settings.location.clone())));
        found
    }

    /// What works, but may not be what was meant.
    pub fn warnings(&self) -> Vec<Error> {
        let mut found = Vec::new();
        for definitions in self.tools.values() {
            for pair in definitions.windows(2) {
                found.extend(doubled(&pair[0], &pair[1]));
            }
            for tool in definitions {
                found.extend(definitions.iter().filter_map(|other| hides_override(tool, other)));
            }
        }
        for (position, weaker) in self.connectors.iter().enumerate() {
            let rival = self.connectors[position + 1..].iter().find(|other| other.name == weaker.name);
            found.extend(rival.and_then(|stronger| doubled(&weaker.placeholder, &stronger.placeholder)));
        }
        found.extend(self.name_conflicts());
        for name in self.secret_names() {
            if self.environment.values_of(name).any(|value| (1..Secrets::MIN_LENGTH).contains(&value.trim().len())) {
                found.push(Error::invalid(format!(
                    "the secret {name} has under {} characters, too few to mask",
                    Secrets::MIN_LENGTH
                )));
            }
        }
        found
    }

    /// Clients put their own prefix, such as `mcp__hubrun__`, before a name, and cut what is then too long.
    pub fn long_names(&self) -> Vec<Error> {
        const CLIENTS_PREFIX: usize = "mcp__hubrun__".len();
        let declared = self
            .tools
            .values()
            .filter(|definitions| {
                !matches!(definitions[0].origin, Origin::Agent(_) | Origin::Prompt | Origin::Resource(_))
            })
            .map(|definitions| (definitions[0].name.clone(), &definitions[0].source));
        let taken = self.connectors.iter().flat_map(|connector| {
            let named = connector
                .only
                .iter()
                .chain([&connector.relay])
                .flat_map(Allowlist::entries)
                .filter(|entry| !entry.is_glob());
            named
                .map(|entry| (format!("{}__{}", connector.placeholder.name, entry.text), &connector.placeholder.source))
        });
        let long = declared.chain(taken).filter(|(name, _)| name.len() + CLIENTS_PREFIX > Tool::MAX_NAME_LENGTH);
        long.map(|(name, source)| {
            Error::invalid(format!("\"{name}\" is so long that clients will cut it")).at(source.location.clone())
        })
        .collect()
    }

    /// Why each disabled definition is.
    pub fn disabled(&self) -> Vec<Error> {
        self.all_tools()
            .filter_map(|tool| {
                Some(
                    tool.disabled
                        .clone()
                        .filter(|_| !matches!(tool.origin, Origin::Agent(_)))?
                        .about(format_args!("\"{}\" is disabled", tool.name)),
                )
            })
            .collect()
    }

    fn unknown_owners(&self, about: &str, scopes: impl IntoIterator<Item = Scope>) -> Vec<Error> {
        let unknown = scopes.into_iter().filter(|scope| self.restrictions_of(scope).is_none());
        let error = |scope: Scope| {
            Error::invalid(format!("{about}: there is no {scope}"))
                .suggest(scope.owner().unwrap_or_default(), self.scope_names(&scope))
        };
        unknown.map(error).collect()
    }

    fn unknown_agents(&self, about: &str, names: &[String]) -> Vec<Error> {
        let unknown = names.iter().filter(|name| self.definitions(&Agent::tool_name(name)).is_empty());
        self.unknown_owners(about, unknown.cloned().map(Scope::Agent))
    }

    fn unknown_tools(&self, about: &str, list: &Allowlist) -> Vec<Error> {
        let mut found = Vec::new();
        for entry in list.entries() {
            let text = &entry.text;
            if !self.definitions(text).is_empty()
                || (!entry.is_glob() && self.may_be_connector_tool(text))
                || self.all_tools().any(|tool| entry.allows(&tool.name, &tool.origin))
            {
                continue;
            }
            let error =
                Error::invalid(format!("{about} lists `{text}`, which names no tool")).suggest(text, self.names());
            let reaches_far = entry.is_glob()
                && (["mcp__", "browser_", DefinitionKind::Flow.prefix()].iter().any(|start| text.starts_with(start)));
            found.push(
                error
                    .with_hints(
                        reaches_far
                            .then(|| "a glob never gives a connector, the browser or a flow: list it by name".into()),
                    )
                    .with_hints((text == BrowserSettings::ENTRY).then(|| "set `browser = true` in hub.lua".into())),
            );
        }
        found
    }

    fn nothing_to_wrap(&self, tool: &Tool) -> Option<Error> {
        // A caller has one agent, one team and one flow, so another scope of the same kind is never in reach.
        let in_reach =
            |other: &Scope| *other == tool.scope || (*other < tool.scope && other.kind() != tool.scope.kind());
        let wraps = self.definitions(&tool.name).iter().any(|other| !other.is_override && in_reach(&other.scope));
        (!wraps && !self.may_be_connector_tool(&tool.name)).then(|| {
            Error::invalid(format!("override \"{}\" has no tool to wrap in its own scope or a wider one", tool.name))
                .suggest(&tool.name, self.names())
        })
    }
}

fn doubled(weaker: &Tool, stronger: &Tool) -> Option<Error> {
    let same_rank = weaker.scope == stronger.scope
        && weaker.is_override == stronger.is_override
        && weaker.source.is_from_tool_dir == stronger.source.is_from_tool_dir;
    let verb = if weaker.is_override { "wraps" } else { "wins over" };
    let (winner, loser): (&Location, &Location) = (&stronger.source.location, &weaker.source.location);
    (same_rank && weaker.origin != Origin::Flow).then(|| {
        Error::invalid(format!(
            "{} \"{}\" is declared twice in one scope: {winner} {verb} {loser}",
            weaker.keyword(),
            weaker.name
        ))
        .at(loser.clone())
    })
}

fn hides_override(tool: &Tool, other: &Tool) -> Option<Error> {
    let hides = !tool.is_override
        && other.is_override
        && matches!((&tool.scope, &other.scope), (Scope::Team(_) | Scope::Flow(_), Scope::Agent(_)));
    hides.then(|| {
        Error::invalid(format!(
            "tool \"{}\" of {} hides the override of {} ({})",
            tool.name, tool.scope, other.scope, other.source.location
        ))
        .at(tool.source.location.clone())
        .hint("to keep that override in force, declare this one with `override` too")
    })
}
