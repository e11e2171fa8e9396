//! Starting the connectors that a call or a listing needs, and no others.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::{Hub, Snapshot};
use crate::access::Refusal;
use crate::connector::Supervisor;
use crate::domain::{Call, Caller, Connector, Dispatcher};
use crate::error::Error;
use crate::gate::Gate;
use crate::value::{Value, json};

impl Snapshot {
    /// The gate, with the tools that the connectors have just now.
    pub fn gate(&self) -> Arc<Gate> {
        let (Some(connectors), known) = (&self.connectors, self.with_offers.load()) else { return self.bare.clone() };
        let generation = connectors.generation();
        if let Some((_, gate)) = known.as_deref().filter(|(then, _)| *then == generation) {
            return gate.clone();
        }
        let catalog = self
            .catalog()
            .with_connector_tools(self.links.iter().map(|(connector, link)| link.connector_tools(connector)));
        let gate = Arc::new(Gate {
            catalog: Arc::new(catalog),
            store: self.bare.store.clone(),
            metrics: self.bare.metrics.clone(),
        });
        self.with_offers.store(Some(Arc::new((generation, gate.clone()))));
        gate
    }

    pub fn supervisor_of(&self, connector: &Arc<Connector>) -> Option<&Arc<Supervisor>> {
        self.links.iter().find(|(own, _)| Arc::ptr_eq(own, connector)).map(|(_, link)| link)
    }

    /// The gate for a call. If it is to a connector that has not started, this waits for that, but only for a
    /// caller who could use it.
    pub async fn gate_for(
        &self,
        name: &str,
        caller: &Caller,
        script: Option<&Call>,
        cancel: &CancellationToken,
    ) -> Arc<Gate> {
        let gate = self.gate();
        let Some(connector) = self.catalog().connector_for(name, caller) else { return gate };
        let Some(link) = self.supervisor_of(connector).filter(|link| link.is_first_starting()) else {
            return self.gate();
        };
        let decision = gate.policy(caller).nested_in(script).authorize(name).map(drop);
        if matches!(decision, Ok(()) | Err(Refusal::Unavailable(_))) {
            let own = tokio::time::Instant::now()
                + connector.placeholder.timeout.unwrap_or_default().max(self.limits().timeout.0);
            let deadline = script.map_or(own, |script| own.min(script.deadline.into()));
            cancel.run_until_cancelled(tokio::time::timeout_at(deadline, link.wait_until_ready())).await;
        }
        self.gate()
    }

    /// A connector's state, revision, tools and last error, not masked yet.
    pub fn health(&self, connector: &Arc<Connector>) -> Value {
        let (link, declared) = (self.supervisor_of(connector), &connector.placeholder);
        let (status, tools) = (
            link.map(|link| link.status()),
            link.and_then(|link| link.connector_tools(connector).tools.ok()).unwrap_or_default(),
        );
        let idle = if connector.per_user && declared.disabled.is_none() { "personal" } else { "disabled" };
        json!({
            "name": connector.name,
            "scope": declared.scope.kind(),
            "source": declared.source.location.file,
            "state": status.as_ref().map_or(idle, |status| status.state()),
            "revision": status.as_ref().and_then(|status| status.revision()),
            "tools": tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(),
            "error": status.as_ref().map_or(&declared.disabled, |status| &status.last_error).as_ref().map(Error::to_string),
        })
    }

    pub fn start_connectors(&self) {
        self.links.iter().for_each(|(_, link)| _ = link.start());
    }

    /// Comes before a listing: those in the caller's scopes get their first seconds to connect.
    pub async fn await_connectors(&self, caller: &Caller) {
        let in_scope = self.links.iter().filter(|(connector, _)| connector.placeholder.scope.includes(caller));
        join_all(in_scope.map(|(_, link)| link.wait_briefly())).await;
    }
}

impl Hub {
    /// Starts a connector, and gives its health once that is known.
    pub(crate) async fn connect_to(&self, connector: &Arc<Connector>) -> Value {
        const PATIENCE: Duration = Duration::from_secs(10);
        let snapshot = self.snapshot();
        if let Some(link) = snapshot.supervisor_of(connector) {
            self.shutdown().draining.run_until_cancelled(tokio::time::timeout(PATIENCE, link.wait_until_ready())).await;
        }
        self.mask().value(snapshot.health(connector))
    }
}
