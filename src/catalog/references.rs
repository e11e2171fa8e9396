//! Finding references to things that do not exist. That takes all of a hub's files, so the loader cannot do it.
//!
//! `subject` is the definition that has the reference, as a message names it: `agent "support"`, for example.

use super::Catalog;
use crate::domain::{Agent, Allowlist, BrowserSettings, DefinitionKind, Origin, Scope, Team, Tool};
use crate::error::Error;

const ENABLE_BROWSER_HINT: &str = "set `browser = true` in hub.lua";
/// Hubzoid's built-in tools that the hub has under another name.
const HUBZOID_TOOLS: [(&str, &str); 5] = [
    ("grep_data", "grep_files"),
    ("http_get", "web_fetch"),
    ("remember", "capture_thought"),
    ("write_artifact", "write_file"),
    ("write_hub_file", "write_file"),
];

impl Catalog {
    /// Adds a hint about what an unknown tool's name may mean.
    pub fn suggest_tool(&self, error: Error, name: &str) -> Error {
        match HUBZOID_TOOLS.iter().find(|(hubzoid_name, _)| *hubzoid_name == name) {
            Some((_, own_name)) => error.hint(format!("that is one of Hubzoid's tools; the hub's own is `{own_name}`")),
            None => error.suggest(name, self.names()),
        }
    }

    /// Returns an error for each name that refers to nothing. These fail `check`, and are warnings elsewhere.
    pub fn dangling_references(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        for tool in self.all_tools() {
            errors.extend(self.check_tool(tool).into_iter().map(|error| error.at(tool.source.location.clone())));
        }
        for agent in self.agents.values() {
            errors.extend(self.check_agent(agent).into_iter().map(|error| error.at(agent.source.location.clone())));
        }
        for team in self.teams.values() {
            errors.extend(self.check_team(team).into_iter().map(|error| error.at(team.source.location.clone())));
        }
        errors.extend(self.check_settings().into_iter().map(|error| error.at(self.settings.location.clone())));
        errors
    }

    fn check_tool(&self, tool: &Tool) -> Vec<Error> {
        let subject = match DefinitionKind::split(&tool.name) {
            (kind, name) if kind != DefinitionKind::Tool && !tool.is_override => {
                format!("{} \"{name}\"", kind.as_str())
            }
            _ => format!("{} \"{}\"", tool.keyword(), tool.name),
        };
        let mut errors = self.unknown_scopes(&subject, [tool.scope.clone()]);
        errors.extend(self.missing_base(tool));

        let Some(uses) = &tool.uses else { return errors };
        if tool.origin == Origin::External
            && self.settings.sandbox
            && let Err(error) = self.layout.sandbox_paths(uses, &self.settings)
        {
            errors.push(error.about(&subject));
        }
        errors.extend(self.unknown_tools(&subject, &uses.tools));
        errors.extend(self.unknown_agents(&subject, &uses.agents));
        errors.extend(self.unknown_databases(&subject, &uses.sql));
        if !uses.browser.is_empty() && self.settings.browser.is_none() {
            errors.push(Error::invalid(format!("{subject} uses the browser, which is off")).hint(ENABLE_BROWSER_HINT));
        }
        errors.extend(self.unknown_scopes(&subject, uses.flows.iter().cloned().map(Scope::Flow)));
        errors
    }

    fn check_agent(&self, agent: &Agent) -> Vec<Error> {
        let subject = format!("agent \"{}\"", agent.name);
        let mut errors = Vec::new();
        if let Some(allowlist) = &agent.tools {
            errors.extend(self.unknown_tools(&subject, allowlist));
        }
        errors.extend(self.unknown_agents(&subject, &agent.agents));
        errors.extend(self.unknown_scopes(&subject, agent.flows.iter().cloned().map(Scope::Flow)));
        errors
    }

    fn check_team(&self, team: &Team) -> Vec<Error> {
        let agents = team.lead.iter().chain(&team.members).cloned().map(Scope::Agent);
        self.unknown_scopes(&format!("team \"{}\"", team.name), agents)
    }

    fn check_settings(&self) -> Vec<Error> {
        let mut errors = self.unknown_scopes("the hub's `agent`", self.settings.agent.clone().map(Scope::Agent));
        for (service, settings) in &self.settings.messaging {
            errors.extend(self.unknown_agents(&format!("the hub's `{}`", service.key()), settings.agent.as_slice()));
        }
        if let Some(name) = &self.settings.notify
            && self.definitions(name).is_empty()
        {
            let error = Error::invalid(format!("the hub's `notify`: there is no tool \"{name}\""));
            errors.push(error.suggest(name, self.names()));
        }
        errors
    }

    /// Returns an error for each scope whose agent, team or flow is not declared.
    fn unknown_scopes(&self, subject: &str, scopes: impl IntoIterator<Item = Scope>) -> Vec<Error> {
        let mut errors = Vec::new();
        for scope in scopes {
            if self.restrictions_of(&scope).is_none() {
                let error = Error::invalid(format!("{subject}: there is no {scope}"));
                errors.push(error.suggest(scope.owner().unwrap_or_default(), self.scope_names(&scope)));
            }
        }
        errors
    }

    /// Each of `names` may be an agent or a team.
    fn unknown_agents(&self, subject: &str, names: &[String]) -> Vec<Error> {
        let unknown = names.iter().filter(|name| self.definitions(&Agent::tool_name(name)).is_empty());
        self.unknown_scopes(subject, unknown.cloned().map(Scope::Agent))
    }

    fn unknown_databases(&self, subject: &str, names: &[String]) -> Vec<Error> {
        let declared: Vec<_> = self.databases().map(|database| DefinitionKind::split(&database.name).1).collect();
        let unknown = names.iter().filter(|name| !declared.contains(&name.as_str()));
        unknown
            .map(|name| Error::invalid(format!("{subject}: there is no database \"{name}\"")).suggest(name, &declared))
            .collect()
    }

    fn unknown_tools(&self, subject: &str, allowlist: &Allowlist) -> Vec<Error> {
        let mut errors = Vec::new();
        for entry in allowlist.entries() {
            let text = &entry.text;
            let matches_a_tool = !self.definitions(text).is_empty()
                || (!entry.is_glob() && self.may_be_connector_tool(text))
                || self.all_tools().any(|tool| entry.allows(&tool.name, &tool.origin));
            if matches_a_tool {
                continue;
            }
            let message = format!("{subject} lists `{text}`, which matches no tool");
            let mut error = self.suggest_tool(Error::invalid(message), text);
            let prefixes_without_globs = ["mcp__", "browser_", DefinitionKind::Flow.prefix()];
            if entry.is_glob() && prefixes_without_globs.iter().any(|prefix| text.starts_with(prefix)) {
                error = error.hint("a glob never matches a connector, the browser or a flow; list those by name");
            }
            if text.ends_with(')') {
                error =
                    error.hint("an allowlist cannot limit arguments; list the tool, and narrow it with an override");
            }
            if text == BrowserSettings::ALLOWLIST_ENTRY {
                error = error.hint(ENABLE_BROWSER_HINT);
            }
            errors.push(error);
        }
        errors
    }

    /// Returns an error if `tool` is an override that has no tool to wrap.
    fn missing_base(&self, tool: &Tool) -> Option<Error> {
        // A caller has one agent, one team and one flow, so another scope of the same kind is never reachable.
        let is_reachable =
            |scope: &Scope| *scope == tool.scope || (*scope < tool.scope && scope.kind() != tool.scope.kind());
        let has_base =
            self.definitions(&tool.name).iter().any(|other| !other.is_override && is_reachable(&other.scope));
        if has_base || self.may_be_connector_tool(&tool.name) {
            return None;
        }
        let message = format!("override \"{}\" has no tool to wrap in its own scope or a wider one", tool.name);
        Some(Error::invalid(message).suggest(&tool.name, self.names()))
    }
}
