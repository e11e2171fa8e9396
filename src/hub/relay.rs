//! What the hub's MCP clients get from connectors besides calls: instructions, completions and subscriptions.

use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::broadcast;

use super::Hub;
use super::snapshot::Snapshot;
use crate::connector::{ResourceSubscription, ServerNotice, Supervisor};
use crate::domain::{Caller, Connector, DefinitionKind, ListedTool, Origin};
use crate::value::{Map, Value};

const LIST_KINDS: [DefinitionKind; 3] = [DefinitionKind::Tool, DefinitionKind::Prompt, DefinitionKind::Resource];

impl Snapshot {
    /// Returns the name and the instructions of each connector that offers the caller anything.
    pub async fn connector_instructions(&self, caller: &Caller) -> Vec<(String, String)> {
        let may_be_offered = |connector: &Connector| {
            let relays =
                !connector.relay.entries().is_empty() || connector.relays_prompts || connector.relays_resources;
            (relays || caller.agent.is_some()) && connector.placeholder.scope.includes(caller)
        };
        let candidates = self.supervisors.iter().filter(|(connector, _)| may_be_offered(connector));
        if join_all(candidates.map(|(_, supervisor)| supervisor.wait_briefly())).await.is_empty() {
            return Vec::new();
        }
        let mut instructions: Vec<(String, String)> = Vec::new();
        for listed in LIST_KINDS.iter().flat_map(|kind| self.list_kind(*kind, caller)) {
            if let Origin::Connector { server, .. } = &listed.origin
                && instructions.iter().all(|(name, _)| name != server)
                && let Some(supervisor) = self.supervisor_behind(&listed, caller)
                && let Some(text) = supervisor.status().instructions()
            {
                instructions.push((server.clone(), text.to_owned()));
            }
        }
        instructions
    }

    /// Asks the server behind a prompt or a resource that the caller was listed. It gives nothing if a call would need
    /// approval, since a completion reveals the server's data too.
    pub async fn complete(&self, listed: &ListedTool, caller: &Caller, params: Map) -> Option<Value> {
        let needs_approval = self.gate().catalog.resolve(&listed.name, caller)?.approvals().next().is_some();
        self.supervisor_behind(listed, caller).filter(|_| !needs_approval)?.complete(params).await
    }

    /// Subscribes at the server, if the resource that the caller was listed is a connector's.
    pub fn subscribe(&self, listed: &ListedTool, caller: &Caller, uri: &str) -> Option<Arc<ResourceSubscription>> {
        Some(self.supervisor_behind(listed, caller)?.subscribe(uri))
    }

    fn supervisor_behind(&self, listed: &ListedTool, caller: &Caller) -> Option<&Arc<Supervisor>> {
        let Origin::Connector { server, .. } = &listed.origin else { return None };
        let connectors = self.catalog().connectors_for(&format!("{}{server}", Connector::PREFIX), caller);
        self.supervisor_of(connectors.first()?)
    }
}

impl Hub {
    pub(crate) fn server_notices(&self) -> broadcast::Receiver<ServerNotice> {
        self.0.connectors.notices.subscribe()
    }
}
