//! A snapshot's connectors: their tools, their health, and starting only those that a call or a listing needs.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::Hub;
use super::snapshot::{CachedGate, Snapshot};
use crate::access::Refusal;
use crate::connector::Supervisor;
use crate::domain::{Call, Caller, Connector, DefinitionKind, Dispatcher};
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
        for warning in &gate.catalog.withheld {
            if cached.as_ref().is_none_or(|previous| !previous.gate.catalog.withheld.contains(warning)) {
                tracing::warn!("{warning}");
            }
        }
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
        if self.supervisors.iter().any(|(_, supervisor)| supervisor.is_on_first_attempt()) {
            cancel.run_until_cancelled(Box::pin(self.start_connectors_for(name, caller, parent))).await;
        }
        self.gate()
    }

    async fn start_connectors_for(&self, name: &str, caller: &Caller, parent: Option<&Call>) {
        let gate = self.gate();
        let mut startups = Vec::new();
        for connector in self.catalog().connectors_for(name, caller) {
            let Some(supervisor) = self.supervisor_of(connector) else { continue };
            let policy = gate.policy(caller).nested_in(parent);
            // Until it has started, the only thing known of an unprefixed name, a prompt or a resource is its guard.
            let may_use = if connector.strip_prefix(name).is_some() || name == connector.placeholder.name {
                matches!(policy.authorize(name), Ok(_) | Err(Refusal::Unavailable(_)))
            } else {
                policy.check_permissions(&connector.placeholder.name).is_ok()
            };
            if may_use && supervisor.is_on_first_attempt() {
                let deadline = self.startup_deadline(connector, parent);
                startups.push(tokio::time::timeout_at(deadline, supervisor.wait_until_ready()));
            }
        }
        join_all(startups).await;
    }

    /// Returns until when a call waits for a connector to start.
    fn startup_deadline(&self, connector: &Connector, parent: Option<&Call>) -> tokio::time::Instant {
        let timeout = connector.placeholder.timeout.unwrap_or(self.limits().timeout.0);
        let deadline = tokio::time::Instant::now() + timeout;
        parent.map_or(deadline, |parent| deadline.min(parent.deadline.into()))
    }

    /// Returns a connector's state, protocol version, tools and last error. The caller must mask them.
    pub fn connector_health(&self, connector: &Arc<Connector>) -> Value {
        let supervisor = self.supervisor_of(connector);
        let placeholder = &connector.placeholder;
        let status = supervisor.map(|supervisor| supervisor.status());
        let tools = supervisor.and_then(|supervisor| supervisor.connector_tools(connector).tools.ok());
        let mut tool_names = Vec::new();
        for tool in tools.iter().flatten().filter(|tool| DefinitionKind::of(&tool.name) == DefinitionKind::Tool) {
            let own_name = connector.strip_prefix(&tool.name).filter(|_| !connector.uses_prefix);
            tool_names.push(own_name.unwrap_or(&tool.name));
        }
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
        self.await_connectors_with(DefinitionKind::Tool, caller).await;
    }

    /// Waits briefly for those that may have definitions of this kind.
    pub async fn await_connectors_with(&self, kind: DefinitionKind, caller: &Caller) {
        let is_needed = |connector: &Connector| match kind {
            DefinitionKind::Prompt => connector.relays_prompts,
            DefinitionKind::Resource => connector.relays_resources,
            _ => true,
        };
        let needed = self.supervisors.iter().filter(|(connector, _)| is_needed(connector));
        let in_scope = needed.filter(|(connector, _)| connector.placeholder.scope.includes(caller));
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
