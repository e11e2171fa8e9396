//! Connectors in the catalog. A server's tools come and go, so they are added to a copy of what the files declare.

use std::sync::Arc;

use super::Catalog;
use super::precedence::compare_precedence;
use crate::domain::{Audience, Caller, Connector, ConnectorTools, DefinitionKind, Origin, Scope, Tool};
use crate::error::Error;

impl Catalog {
    /// Replaces the connectors. A personal one never shadows one of the hub's, and is left out if it has the same name.
    pub fn set_connectors(&mut self, connectors: Vec<Arc<Connector>>) {
        let is_personal = |connector: &Connector| connector.placeholder.audience == Audience::Person;
        let has_conflict = |connector: &Arc<Connector>| {
            is_personal(connector) && connectors.iter().any(|other| other.name == connector.name && !is_personal(other))
        };
        (self.conflicting_connectors, self.connectors) = connectors.iter().cloned().partition(has_conflict);
        self.connectors.sort_by(|a, b| compare_precedence(&a.placeholder, &b.placeholder));
        self.placeholders = self.connectors.iter().map(|connector| unstarted_placeholder(connector)).collect();
    }

    /// Returns a warning for each personal connector that was left out.
    pub(super) fn name_conflicts(&self) -> impl Iterator<Item = Error> {
        self.conflicting_connectors.iter().map(|connector| {
            let name = &connector.name;
            let message =
                format!("the personal connector \"{name}\" is ignored, because the hub has a connector with that name");
            Error::invalid(message).at(connector.placeholder.source.location.clone())
        })
    }

    /// Returns a copy of this catalog with the tools that its connectors currently offer.
    pub fn with_connector_tools(&self, offers: impl IntoIterator<Item = ConnectorTools>) -> Self {
        let mut catalog = self.clone();
        for ConnectorTools { connector, tools } in offers {
            if let Some(index) = self.connectors.iter().position(|other| Arc::ptr_eq(other, &connector)) {
                let disabled = tools.as_ref().err().cloned();
                catalog.placeholders[index] = Arc::new(Tool { disabled, ..Tool::clone(&connector.placeholder) });
            }
            for mut tool in tools.unwrap_or_default() {
                let name = if connector.uses_prefix {
                    Ok(tool.name.clone())
                } else {
                    catalog.unprefixed_name(&connector, &tool)
                };
                match name {
                    Ok(name) => {
                        tool.name = name;
                        catalog.add_tool(Arc::new(tool));
                    }
                    Err(warning) => catalog.withheld.push(warning.at(tool.source.location)),
                }
            }
        }
        catalog.sort_tools();
        catalog
    }

    /// A server chooses these names, so none may take the place of another definition, except a built-in tool.
    fn unprefixed_name(&self, connector: &Connector, tool: &Tool) -> Result<String, Error> {
        let (kind, prefixed_name) = DefinitionKind::split(&tool.name);
        // An override of the prefixed name must not lose its tool, since it may be a guard.
        let is_overridden = self.definitions(&tool.name).iter().any(|other| other.is_override);
        let Some(own_name) = connector.strip_prefix(prefixed_name).filter(|_| !is_overridden) else {
            return Ok(tool.name.clone());
        };
        let name = kind.qualify(own_name);
        let is_from_elsewhere = |other: &Arc<Tool>| match &other.origin {
            Origin::Connector { server, .. } => *server != connector.name,
            _ => !other.is_override && other.scope != Scope::BuiltIn,
        };
        let is_reserved =
            DefinitionKind::of(own_name) != DefinitionKind::Tool || own_name.starts_with(Connector::PREFIX);
        if own_name.is_empty() || is_reserved || self.definitions(&name).iter().any(is_from_elsewhere) {
            let subject = format!("the {} \"{own_name}\" of the connector \"{}\"", kind.as_str(), connector.name);
            return Err(Error::invalid(format!("{subject} is not offered, because that name is taken"))
                .hint("remove the connector's `prefix = false`, or leave the name out of its `tools`"));
        }
        Ok(name)
    }

    /// Returns the connectors that may have a definition of this name: one if the name says which, and otherwise
    /// those that use no prefix.
    pub fn connectors_for(&self, name: &str, caller: &Caller) -> Vec<&Arc<Connector>> {
        let mut in_scope = self.connectors.iter().filter(|connector| connector.placeholder.scope.includes(caller));
        if let Origin::Connector { server, .. } = Origin::from_name(name) {
            return in_scope.rfind(|connector| connector.name == server).into_iter().collect();
        }
        in_scope.filter(|connector| !connector.uses_prefix && !self.is_declared(name)).collect()
    }

    /// Whether one of the hub's files has a definition of this name that is not an override.
    fn is_declared(&self, name: &str) -> bool {
        self.definitions(name).iter().any(|tool| !tool.is_override && tool.scope != Scope::BuiltIn)
    }

    /// Whether `name` is, or could be, a tool of a declared connector. Its tools are known only once it runs.
    pub fn may_be_connector_tool(&self, name: &str) -> bool {
        match Origin::from_name(name) {
            Origin::Connector { server, .. } => self.connectors.iter().any(|connector| connector.name == server),
            _ => {
                self.connectors.iter().any(|connector| !connector.uses_prefix)
                    && DefinitionKind::of(name) == DefinitionKind::Tool
                    && self.definitions(name).iter().all(|tool| tool.is_override)
            }
        }
    }

    /// Adjusts the definitions of a connector's tool. Of the connectors with one name, the strongest replaces the
    /// others entirely, but their guards still apply.
    pub(super) fn apply_connector_precedence<'a>(
        &'a self,
        name: &str,
        caller: &Caller,
        definitions: &mut Vec<&'a Tool>,
    ) {
        if self.connectors.is_empty() {
            return;
        }
        let is_from_connector = |tool: &Tool| matches!(tool.origin, Origin::Connector { .. });
        let origin = match definitions.iter().find(|tool| is_from_connector(tool)) {
            Some(tool) => &tool.origin,
            None => &Origin::from_name(name),
        };
        let Origin::Connector { server, .. } = origin else { return };
        let candidates = self.candidate_connectors(server, caller);
        let Some((&winner_index, hidden_indexes)) = candidates.split_last() else { return };
        let winner = &*self.placeholders[winner_index];
        definitions
            .retain(|tool| !is_from_connector(tool) || (tool.source == winner.source && tool.scope == winner.scope));
        if definitions.iter().all(|tool| tool.is_override) {
            if winner.disabled.is_none() {
                // The server's tools are known, and this is not one of them.
                return;
            }
            definitions.push(winner);
        }
        definitions.splice(..0, hidden_indexes.iter().map(|&index| &*self.placeholders[index]));
        definitions.sort_by(|a, b| compare_precedence(a, b));
    }

    /// Returns the indexes of the connectors in the caller's scopes that have this name, weakest first.
    fn candidate_connectors(&self, server: &str, caller: &Caller) -> Vec<usize> {
        let is_candidate =
            |connector: &Connector| connector.name == server && connector.placeholder.scope.includes(caller);
        (0..self.connectors.len()).filter(|&index| is_candidate(&self.connectors[index])).collect()
    }
}

/// Returns the connector's placeholder, disabled with the reason why its tools are not known yet.
fn unstarted_placeholder(connector: &Connector) -> Arc<Tool> {
    let reason = if let Some(reason) = &connector.placeholder.disabled {
        reason.clone()
    } else if connector.per_user {
        Error::denied("you have not connected an account to it").hint("connect one in the console, under Connectors")
    } else {
        Error::failed("it has not started")
    };
    Arc::new(Tool { disabled: Some(reason), ..Tool::clone(&connector.placeholder) })
}
