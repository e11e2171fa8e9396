//! Warnings about definitions that load, but may not do what their author meant.

use std::sync::Arc;

use super::Catalog;
use crate::domain::{Allowlist, Connector, DefinitionSource, Flow, Origin, Scope, Tool};
use crate::error::Error;
use crate::secrets::Secrets;

/// Clients put a prefix such as this before a tool's name, and truncate the result if it is too long.
const CLIENT_PREFIX_LENGTH: usize = "mcp__hubrun__".len();

impl Catalog {
    pub fn warnings(&self) -> Vec<Error> {
        let mut warnings = Vec::new();
        for definitions in self.tools.values() {
            for pair in definitions.windows(2) {
                warnings.extend(duplicate_warning(&pair[0], &pair[1]));
            }
            for tool in definitions {
                warnings.extend(definitions.iter().filter_map(|other| hidden_override_warning(tool, other)));
            }
        }
        for (index, weaker) in self.connectors.iter().enumerate() {
            if let Some(stronger) = self.connectors[index + 1..].iter().find(|other| other.name == weaker.name) {
                warnings.extend(duplicate_warning(&weaker.placeholder, &stronger.placeholder));
            }
        }
        warnings.extend(self.name_conflicts());
        for name in self.secret_names() {
            if self.environment.values_of(name).any(|value| (1..Secrets::MIN_LENGTH).contains(&value.trim().len())) {
                let message =
                    format!("the secret {name} has under {} characters, too few to mask", Secrets::MIN_LENGTH);
                warnings.push(Error::invalid(message));
            }
        }
        warnings
    }

    /// Returns the warnings that are not worth repeating whenever the hub starts.
    pub fn warnings_for_check(&self) -> Vec<Error> {
        let mut warnings = self.long_name_warnings();
        warnings.extend(self.delegation_warning());
        warnings.extend(self.flows.values().filter_map(|flow| open_webhook_warning(flow)));
        warnings
            .extend(self.tools.values().filter_map(|definitions| self.unverified_override_warning(&definitions[0])));
        warnings
    }

    /// Hubzoid lets the default agent ask all others, so a folder without a `hub` declaration probably expects that.
    fn delegation_warning(&self) -> Option<Error> {
        let default_agent = self.agents.get(self.settings.agent.as_ref()?)?;
        let others: Vec<_> = self.agents.keys().filter(|name| **name != default_agent.name).cloned().collect();
        if self.settings.location.is_some() || !default_agent.agents.is_empty() || others.is_empty() {
            return None;
        }
        let warning = Error::invalid("the default agent cannot ask the other agents, because it does not list them");
        let hint = format!("add `agents: [{}]` to its front matter", others.join(", "));
        Some(warning.at(default_agent.source.location.clone()).hint(hint))
    }

    /// A misspelled override of an unprefixed tool would leave that tool unguarded, and nothing else can notice it.
    fn unverified_override_warning(&self, tool: &Tool) -> Option<Error> {
        let is_unprefixed = Origin::from_name(&tool.name) == Origin::Script && self.may_be_connector_tool(&tool.name);
        let is_listed = |connector: &Arc<Connector>| {
            let mut entries = connector.only.iter().flat_map(Allowlist::entries);
            !connector.uses_prefix && entries.any(|entry| entry.text == tool.name)
        };
        if !is_unprefixed || self.connectors.iter().any(is_listed) {
            return None;
        }
        let message =
            format!("override \"{}\" has no tool to wrap, unless a connector has one of that name", tool.name);
        let hint = "if it is a connector's, list it in that connector's `tools`";
        Some(Error::invalid(message).at(tool.source.location.clone()).hint(hint))
    }

    /// Returns a warning for each tool whose name clients will truncate.
    fn long_name_warnings(&self) -> Vec<Error> {
        let mut warnings = Vec::new();
        for definitions in self.tools.values() {
            let tool = &definitions[0];
            if !matches!(tool.origin, Origin::Agent(_) | Origin::Prompt | Origin::Resource(_) | Origin::Database { .. })
            {
                warnings.extend(long_name_warning(&tool.name, &tool.source));
            }
        }
        // Of a connector's tools, only those that its `only` and `relay` name exactly are known here.
        for connector in &self.connectors {
            let entries = connector.only.iter().chain([&connector.relay]).flat_map(Allowlist::entries);
            for entry in entries.filter(|entry| !entry.is_glob()) {
                let name = format!("{}__{}", connector.placeholder.name, entry.text);
                warnings.extend(long_name_warning(&name, &connector.placeholder.source));
            }
        }
        warnings
    }

    /// Returns the reason for each disabled definition, except for agents and teams.
    pub fn disabled_reasons(&self) -> Vec<Error> {
        let mut reasons = Vec::new();
        for tool in self.all_tools() {
            if let Some(reason) = &tool.disabled
                && !matches!(tool.origin, Origin::Agent(_))
            {
                reasons.push(reason.clone().about(format_args!("\"{}\" is disabled", tool.name)));
            }
        }
        reasons
    }
}

fn long_name_warning(name: &str, source: &DefinitionSource) -> Option<Error> {
    if name.len() + CLIENT_PREFIX_LENGTH <= Tool::MAX_NAME_LENGTH {
        return None;
    }
    Some(Error::invalid(format!("\"{name}\" is so long that clients will truncate it")).at(source.location.clone()))
}

fn duplicate_warning(weaker: &Tool, stronger: &Tool) -> Option<Error> {
    let has_same_rank = weaker.scope == stronger.scope
        && weaker.is_override == stronger.is_override
        && weaker.source.is_from_tool_dir == stronger.source.is_from_tool_dir;
    if !has_same_rank || weaker.origin == Origin::Flow {
        return None;
    }
    let verb = if weaker.is_override { "wraps" } else { "wins over" };
    let winner = &stronger.source.location;
    let loser = &weaker.source.location;
    let message =
        format!("{} \"{}\" is declared twice in one scope: {winner} {verb} {loser}", weaker.keyword(), weaker.name);
    Some(Error::invalid(message).at(loser.clone()))
}

/// Warns if `tool` belongs to a team or a flow, and so hides `other`, an agent's override.
fn hidden_override_warning(tool: &Tool, other: &Tool) -> Option<Error> {
    let hides_override = !tool.is_override
        && other.is_override
        && matches!(tool.scope, Scope::Team(_) | Scope::Flow(_))
        && matches!(other.scope, Scope::Agent(_));
    if !hides_override {
        return None;
    }
    let message = format!(
        "tool \"{}\" of {} hides the override of {} ({})",
        tool.name, tool.scope, other.scope, other.source.location
    );
    let hint = "to keep that override in force, declare this one with `override` too";
    Some(Error::invalid(message).at(tool.source.location.clone()).hint(hint))
}

fn open_webhook_warning(flow: &Flow) -> Option<Error> {
    if flow.webhook.is_none() || flow.callable.is_some() || !flow.restricted.is_empty() {
        return None;
    }
    let message =
        format!("flow \"{}\" has a webhook, but any caller can also start it with a made-up event", flow.name);
    let hint = "add `callable = false`, or `callable = true` if that is intended";
    Some(Error::invalid(message).at(flow.source.location.clone()).hint(hint))
}
