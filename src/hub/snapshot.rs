//! One version of the hub. A call keeps the one that it started on.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwapOption;
use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Core, Hub, Request};
use crate::access::{Permissions, Policy, Refusal};
use crate::agent::{self, AgentConfig};
use crate::catalog::Catalog;
use crate::connector::{Connectors, Supervisor};
use crate::domain::{
    Agent, AgentOptions, Call, Caller, Connector, DefinitionKind, Dispatcher, Environment, Fakes, Layout, ListedTool,
    Output, Principal, Settings, Surface,
};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::{CallSource, Gate, Metrics};
use crate::load::LoadedFile;

use crate::store::{Connections, Store};
use crate::value::{Value, json};

pub(crate) struct Snapshot {
    /// The gate as it is without the tools of connectors.
    pub(super) bare: Arc<Gate>,
    pub(super) links: Vec<(Arc<Connector>, Arc<Supervisor>)>,
    /// Set if there are any links.
    pub(super) connectors: Option<Arc<Connectors>>,
    /// The gate with their tools, and the generation that those are from.
    pub(super) with_offers: ArcSwapOption<(u64, Arc<Gate>)>,
    pub files: Vec<Arc<LoadedFile>>,
    pub connections: Connections,
    /// This version of the hub as each person with connectors of their own has it.
    pub(super) personal: Mutex<HashMap<String, Arc<Snapshot>>>,
    core: Weak<Core>,
    fakes: Option<Arc<Fakes>>,
    /// The hash under which its scripts are stored, once a run has needed that.
    pub(super) pinned_as: OnceLock<String>,
    /// This version of the hub with the scripts of older runs, by that hash.
    pub(super) with_older_scripts: Mutex<HashMap<String, Arc<Snapshot>>>,
}

impl Snapshot {
    pub(super) fn empty(store: Arc<Store>, metrics: Arc<Metrics>) -> Self {
        let (units, core, links, connectors, with_offers, pinned_as, with_older_scripts) = Default::default();
        let bare = Arc::new(Gate { catalog: Arc::default(), store, metrics });
        let (connections, personal, fakes) = Default::default();
        Self {
            bare,
            files: units,
            core,
            fakes,
            links,
            connectors,
            with_offers,
            connections,
            personal,
            pinned_as,
            with_older_scripts,
        }
    }

    pub(super) fn new(core: &Arc<Core>, catalog: Catalog, units: Vec<Arc<LoadedFile>>) -> Self {
        let fakes = core.fakes.clone();
        let catalog = fakes
            .as_ref()
            .map(|fakes| catalog.with_faked_connector_tools(&fakes.connector_tools.lock()))
            .unwrap_or(catalog);
        let links: Vec<_> = catalog
            .connectors
            .iter()
            .filter(|_| fakes.is_none())
            .filter_map(|connector| Some((connector.clone(), core.connectors.link(connector)?)))
            .collect();
        let connectors = (!links.is_empty()).then(|| core.connectors.clone());
        let bare =
            Arc::new(Gate { catalog: Arc::new(catalog), store: core.store.clone(), metrics: core.metrics.clone() });
        Self {
            bare,
            files: units,
            core: Arc::downgrade(core),
            fakes,
            links,
            connectors,
            ..Self::empty(core.store.clone(), core.metrics.clone())
        }
    }

    /// What the files declare, without the tools of connectors.
    pub fn catalog(&self) -> &Catalog {
        &self.bare.catalog
    }

    pub fn permissions<'a>(&'a self, caller: &'a Caller) -> Permissions<'a> {
        self.bare.permissions(caller)
    }

    /// Exactly what `caller` can call.
    pub fn list(&self, caller: &Caller) -> Vec<ListedTool> {
        self.list_kind(DefinitionKind::Tool, caller)
    }

    pub fn list_kind(&self, kind: DefinitionKind, caller: &Caller) -> Vec<ListedTool> {
        listed(&self.gate().policy(caller).for_kind(kind))
    }

    /// Whether `error` is the refusal of a tool that does not exist for this caller.
    pub fn hides(&self, caller: &Caller, name: &str, error: &Error) -> bool {
        error.kind() == ErrorKind::Denied
            && matches!(self.gate().policy(caller).authorize(name), Err(Refusal::Hidden(_)))
    }

    fn hub(&self) -> Result<Hub> {
        self.core.upgrade().map(Hub).ok_or_else(|| Error::failed("the hub is closed"))
    }
}

#[async_trait]
impl Dispatcher for Snapshot {
    fn environment(&self) -> &Environment {
        &self.catalog().environment
    }

    fn layout(&self) -> &Layout {
        &self.catalog().layout
    }

    fn settings(&self) -> &Settings {
        &self.catalog().settings
    }

    fn fakes(&self) -> Option<&Fakes> {
        self.fakes.as_deref()
    }

    async fn call(&self, from: &Arc<Call>, tool: &str, args: Value) -> Result<Output> {
        let gate = self.gate_for(tool, &from.context.caller, Some(from), &from.cancel).await;
        gate.call(CallSource::Nested(from), tool, args).await
    }

    async fn list_tools(&self, from: &Arc<Call>) -> Result<Vec<ListedTool>> {
        let caller = &from.context.caller;
        self.await_connectors(caller).await;
        let gate = self.gate();
        let policy = gate.policy(caller).nested_in(from.as_ref());
        policy.check_scopes()?;
        Ok(listed(&policy))
    }

    async fn ask_agent(
        &self,
        from: &Arc<Call>,
        name: &str,
        prompt: String,
        agent_options: AgentOptions,
    ) -> Result<Output> {
        self.gate()
            .call(CallSource::Asking(from, agent_options), &Agent::tool_name(name), json!({ "prompt": prompt }))
            .await
    }

    async fn run_agent(&self, call: Arc<Call>, prompt: &str) -> Result<Output> {
        let role = AgentConfig::of(self.catalog(), &call)?;
        agent::answer(&call, &role, prompt, &self.bare.store).await.map(Output::from)
    }

    async fn call_base(&self, from: &Arc<Call>, args: Value) -> Result<Output> {
        self.gate().call(CallSource::Base(from), &from.tool, args).await
    }

    async fn spend_deferred_approvals(&self, call: &Arc<Call>) -> Result<()> {
        self.gate().spend_deferred_approvals(call).await
    }

    fn propagate_wait(&self, call: &Call, error: Error) -> Error {
        self.gate().propagate_wait(call, error)
    }

    async fn start_flow(&self, call: Arc<Call>, name: &str, args: Value) -> Result<Output> {
        let flow =
            self.catalog().flows.get(name).ok_or_else(|| Error::denied(format!("there is no flow \"{name}\"")))?;
        self.hub()?.runner().start(&call, flow, self.pin()?, args).await
    }

    fn notify(&self, event: &str, text: String, id: &str) {
        let (Some(tool), Ok(hub)) = (self.catalog().settings.notify.clone(), self.hub()) else { return };
        let args = hub.mask().value(json!({ "event": event, "text": text, "id": id }));
        hub.clone().shutdown().work.spawn(async move {
            if let Err(error) = hub
                .request(Request::new(Caller::on_surface(Principal::notifier(), Surface::Workflow), &tool, args))
                .await
            {
                tracing::warn!("the hub's `notify` tool failed: {error}");
            }
        });
    }
}

fn listed(policy: &Policy) -> Vec<ListedTool> {
    let listed = policy.callable().map(|(name, chain)| {
        let top = chain.top();
        ListedTool {
            name: name.to_owned(),
            description: top.description().to_owned(),
            origin: chain.origin().clone(),
            scope: top.tool().scope.clone(),
            source: top.tool().source.location.file.clone(),
            params: top.params().clone(),
            returns: top.inherited(|tool| tool.returns.clone()),
            annotations: top.inherited(|tool| tool.annotations.clone()),
        }
    });
    listed.collect()
}
