//! Connectors in the catalog. A server's tools come and go, so they are added to a copy of what the files declare.

use std::sync::Arc;

use super::Catalog;
use super::precedence::compare_precedence;
use crate::domain::{Audience, Caller, Connector, ConnectorTools, Origin, Tool};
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
            for tool in tools.unwrap_or_default() {
                catalog.add_tool(tool);
            }
        }
        catalog.sort_tools();
        catalog
    }

    /// Returns the connector that a tool of this name would come from.
    pub fn connector_for(&self, name: &str, caller: &Caller) -> Option<&Arc<Connector>> {
        self.candidate_connectors(name, caller).last().map(|&index| &self.connectors[index])
    }

    /// Whether `name` is, or could be, a tool of a declared connector. Its tools are known only once it runs.
    pub fn may_be_connector_tool(&self, name: &str) -> bool {
        let Origin::Connector { server, .. } = Origin::from_name(name) else { return false };
        self.connectors.iter().any(|connector| connector.name == server)
    }

    /// Adjusts the definitions of a connector's tool. Of the connectors with one name, the strongest replaces the
    /// others entirely, but their guards still apply.
    pub(super) fn apply_connector_precedence<'a>(
        &'a self,
        name: &str,
        caller: &Caller,
        definitions: &mut Vec<&'a Tool>,
    ) {
        let candidates = self.candidate_connectors(name, caller);
        let Some((&winner_index, hidden_indexes)) = candidates.split_last() else { return };
        let winner = &*self.placeholders[winner_index];
        definitions.retain(|tool| tool.is_override || (tool.source == winner.source && tool.scope == winner.scope));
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

    /// Returns the indexes of the connectors in the caller's scopes that could have this tool, weakest first.
    fn candidate_connectors(&self, tool_name: &str, caller: &Caller) -> Vec<usize> {
        let Origin::Connector { server, .. } = Origin::from_name(tool_name) else { return Vec::new() };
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
