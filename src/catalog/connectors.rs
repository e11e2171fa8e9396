//! Connectors in the catalog. A server's tools come and go, so they are laid over what the files declare.

use std::sync::Arc;

use super::{Catalog, strength};
use crate::domain::{Audience, Caller, Connector, ConnectorTools, Origin, Tool};
use crate::error::Error;

impl Catalog {
    /// A personal connector never shadows one of the hub's.
    pub fn set_connectors(&mut self, all: Vec<Arc<Connector>>) {
        let is_personal = |connector: &Connector| connector.placeholder.audience == Audience::Person;
        let clashes = |one: &Arc<Connector>| {
            is_personal(one) && all.iter().any(|other| other.name == one.name && !is_personal(other))
        };
        (self.left_out, self.connectors) = all.iter().cloned().partition(clashes);
        self.connectors.sort_by(|a, b| strength(&a.placeholder).cmp(&strength(&b.placeholder)));
        let not_started = |connector: &Arc<Connector>| {
            let why = match connector.per_user {
                true => Error::denied("no account of yours is connected to it")
                    .hint("connect one in the console, under Connectors"),
                false => Error::failed("it has not started"),
            };
            Arc::new(Tool {
                disabled: connector.placeholder.disabled.clone().or(Some(why)),
                ..Tool::clone(&connector.placeholder)
            })
        };
        self.placeholders = self.connectors.iter().map(not_started).collect();
    }

    pub fn name_conflicts(&self) -> impl Iterator<Item = Error> {
        self.left_out.iter().map(|connector| {
            let message = format!(
                "the personal connector \"{}\" is left out, since the hub has one of that name",
                connector.name
            );
            Error::invalid(message).at(connector.placeholder.source.location.clone())
        })
    }

    /// This catalog with what its connectors offer just now.
    pub fn with_connector_tools(&self, offers: impl IntoIterator<Item = ConnectorTools>) -> Self {
        let mut catalog = self.clone();
        for ConnectorTools { connector, tools } in offers {
            let placeholder =
                Arc::new(Tool { disabled: tools.as_ref().err().cloned(), ..Tool::clone(&connector.placeholder) });
            let position = self.connectors.iter().position(|own| Arc::ptr_eq(own, &connector));
            position.into_iter().for_each(|position| catalog.placeholders[position] = placeholder.clone());
            tools.into_iter().flatten().for_each(|tool| catalog.tools.entry(tool.name.clone()).or_default().push(tool));
        }
        catalog.sorted()
    }

    /// The positions of the connectors that this caller has in scope for a tool's name, weakest first.
    fn rivals(&self, name: &str, caller: &Caller) -> Vec<usize> {
        let Origin::Connector { server, .. } = Origin::from_name(name) else { return Vec::new() };
        (0..self.connectors.len())
            .filter(|at| self.connectors[*at].name == server && self.connectors[*at].placeholder.scope.includes(caller))
            .collect()
    }

    /// The connector that a tool of this name would come from.
    pub fn connector_for(&self, name: &str, caller: &Caller) -> Option<&Arc<Connector>> {
        self.rivals(name, caller).last().map(|at| &self.connectors[*at])
    }

    /// The narrowest connector replaces the others whole, and their guards still count.
    pub(super) fn choose_connector<'a>(&'a self, name: &str, caller: &Caller, found: &mut Vec<&'a Tool>) {
        let rivals = self.rivals(name, caller);
        let Some((winner, hidden)) = rivals.split_last().map(|(winner, hidden)| (&*self.placeholders[*winner], hidden))
        else {
            return;
        };
        found.retain(|tool| tool.is_override || (&tool.source, &tool.scope) == (&winner.source, &winner.scope));
        if found.iter().all(|tool| tool.is_override) {
            if winner.disabled.is_none() {
                return;
            }
            found.push(winner);
        }
        found.splice(..0, hidden.iter().map(|at| &*self.placeholders[*at]));
        found.sort_by(|a, b| strength(a).cmp(&strength(b)));
    }

    /// Whether `name` is, or could be, a declared connector's: its tools are known only once it runs.
    pub fn may_be_connector_tool(&self, name: &str) -> bool {
        matches!(Origin::from_name(name), Origin::Connector { server, .. } if self.connectors.iter().any(|connector| connector.name == server))
    }
}
