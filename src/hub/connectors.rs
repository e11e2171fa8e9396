//! A snapshot's connectors: their tools, their health, and starting only those that a call or a listing needs.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::Hub;
use super::snapshot::{CachedGate, Snapshot};
use crate::access::Refusal;
use crate::connector::Supervisor;
use crate::domain::{Call, Caller, Connector, Dispatcher};
use crate::error::Error;
use crate::gate::Gate;
use crate::value::{Value, json};

/// How long [`Hub::connect_to`] waits for a connector to start.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

impl Snapshot {
    /// Returns the gate with the tools that the connectors currently have.
    pub fn gate(&self) -> Arc<Gate> {
        let Some(connectors) = &self.connectors else { return self.base_gate.clone() };
        let cached = self.cached_gate.load();
        let generation = connectors.generation();
        if let Some(cached) = cached.as_deref()
            && cached.generation == generation
        {
            return cached.gate.clone();
        }
        let offers = self.supervisors.iter().map(|(connector, supervisor)| supervisor.connector_tools(connector));
        let gate = Arc::new(Gate {
            catalog: Arc::new(self.catalog().with_connector_tools(offers)),
            store: self.base_gate.store.clone(),
            metrics: self.base_gate.metrics.clone(),
        });
        self.cached_gate.store(Some(Arc::new(CachedGate { generation, gate: gate.clone() })));
        gate
    }

    pub fn supervisor_of(&self, connector: &Arc<Connector>) -> Option<&Arc<Supervisor>> {
        self.supervisors.iter().find(|(other, _)| Arc::ptr_eq(other, connector)).map(|(_, supervisor)| supervisor)
    }

    /// Returns the gate for a call of `name`. If that is a tool of a connector that has not started, this first waits
    /// for the connector, but only for a caller who could use it.
    pub async fn gate_for(
        &self,
        name: &str,
        caller: &Caller,
        parent: Option<&Call>,
        cancel: &CancellationToken,
    ) -> Arc<Gate> {
        let gate = self.gate();
        let Some(connector) = self.catalog().connector_for(name, caller) else { return gate };
        let Some(supervisor) = self.supervisor_of(connector).filter(|supervisor| supervisor.is_on_first_attempt())
        else {
            return self.gate();
        };
        let decision = gate.policy(caller).nested_in(parent).authorize(name).map(drop);
        if matches!(decision, Ok(()) | Err(Refusal::Unavailable(_))) {
            let deadline = self.startup_deadline(connector, parent);
            cancel.run_until_cancelled(tokio::time::timeout_at(deadline, supervisor.wait_until_ready())).await;
        }
        self.gate()
    }

    /// Returns until when a call waits for a connector to start.
    fn startup_deadline(&self, connector: &Connector, parent: Option<&Call>) -> tokio::time::Instant {
        let timeout = connector.placeholder.timeout.unwrap_or_default().max(self.limits().timeout.0);
        let deadline = tokio::time::Instant::now() + timeout;
        parent.map_or(deadline, |parent| deadline.min(parent.deadline.into()))
    }

    /// Returns a connector's state, protocol version, tools and last error. The caller must mask them.
    pub fn connector_health(&self, connector: &Arc<Connector>) -> Value {
        let supervisor = self.supervisor_of(connector);
        let placeholder = &connector.placeholder;
        let status = supervisor.map(|supervisor| supervisor.status());
        let tools = supervisor.and_then(|supervisor| supervisor.connector_tools(connector).tools.ok());
        let tool_names: Vec<_> = tools.iter().flatten().map(|tool| &tool.name).collect();
        let state = match &status {
            Some(status) => status.state(),
            None if connector.per_user && placeholder.disabled.is_none() => "personal",
            None => "disabled",
        };
        let error = status.as_ref().map_or(&placeholder.disabled, |status| &status.last_error);
        json!({
            "name": connector.name,
            "scope": placeholder.scope.kind(),
            "source": placeholder.source.location.file,
            "state": state,
            "revision": status.as_ref().and_then(|status| status.protocol_version()),
            "tools": tool_names,
            "error": error.as_ref().map(Error::to_string),
        })
    }

    pub fn start_connectors(&self) {
        for (_, supervisor) in &self.supervisors {
            _ = supervisor.start();
        }
    }

    /// Waits briefly for the connectors in the caller's scopes to connect. Call this before listing tools.
    pub async fn await_connectors(&self, caller: &Caller) {
        let in_scope = self.supervisors.iter().filter(|(connector, _)| connector.placeholder.scope.includes(caller));
        join_all(in_scope.map(|(_, supervisor)| supervisor.wait_briefly())).await;
    }
}

impl Hub {
    /// Starts a connector, and returns its masked health once that is known.
    pub(crate) async fn connect_to(&self, connector: &Arc<Connector>) -> Value {
        let snapshot = self.snapshot();
        if let Some(supervisor) = snapshot.supervisor_of(connector) {
            let ready = tokio::time::timeout(CONNECT_TIMEOUT, supervisor.wait_until_ready());
            self.shutdown().draining.run_until_cancelled(ready).await;
        }
        self.mask().value(snapshot.connector_health(connector))
    }
}
