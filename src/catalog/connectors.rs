//! Connectors in the catalog. A server's tools come and go, so they are laid over what the files declare.

use std::sync::Arc;

use super::{Catalog, strength};
use crate::domain::{Caller, Connector, Offer, Origin, Tool};

impl Catalog {
    /// This catalog with what its connectors offer just now.
    pub fn with_offers(&self, offers: impl IntoIterator<Item = Offer>) -> Self {
        let mut catalog = self.clone();
        for Offer { connector, tools } in offers {
            let stand_in =
                Arc::new(Tool { disabled: tools.as_ref().err().cloned(), ..Tool::clone(&connector.stand_in) });
            let position = self.connectors.iter().position(|own| Arc::ptr_eq(own, &connector));
            position.into_iter().for_each(|position| catalog.stand_ins[position] = stand_in.clone());
            tools.into_iter().flatten().for_each(|tool| catalog.tools.entry(tool.name.clone()).or_default().push(tool));
        }
        catalog.sorted()
    }

    /// The positions of the connectors that this caller has in scope for a tool's name, weakest first.
    fn rivals(&self, name: &str, caller: &Caller) -> Vec<usize> {
        let Origin::Connector { server, .. } = Origin::guess(name) else { return Vec::new() };
        (0..self.connectors.len())
            .filter(|at| self.connectors[*at].name == server && self.connectors[*at].stand_in.scope.includes(caller))
            .collect()
    }

    /// The connector that a tool of this name would come from.
    pub fn connector_for(&self, name: &str, caller: &Caller) -> Option<&Arc<Connector>> {
        self.rivals(name, caller).last().map(|at| &self.connectors[*at])
    }

    /// The narrowest connector replaces the others whole, and their guards still count.
    pub(super) fn choose_connector<'a>(&'a self, name: &str, caller: &Caller, found: &mut Vec<&'a Tool>) {
        let rivals = self.rivals(name, caller);
        let Some((winner, hidden)) = rivals.split_last().map(|(winner, hidden)| (&*self.stand_ins[*winner], hidden))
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
        found.splice(..0, hidden.iter().map(|at| &*self.stand_ins[*at]));
        found.sort_by(|a, b| strength(a).cmp(&strength(b)));
    }

    /// Whether `name` is, or could be, a declared connector's: its tools are known only once it runs.
    pub(super) fn may_be_connectors(&self, name: &str) -> bool {
        matches!(Origin::guess(name), Origin::Connector { server, .. } if self.connectors.iter().any(|connector| connector.name == server))
    }
}
