//! One version of the hub. A call keeps the snapshot that it started on, even across a reload.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::{Hub, HubState};
use crate::access::{Permissions, Policy, Refusal};
use crate::catalog::{Catalog, Layer};
use crate::connector::{Api, Connectors, Supervisor};
use crate::domain::{Caller, Connector, DefinitionKind, Fakes, ListedTool};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::Gate;
use crate::load::{FileDiagnostics, LoadedFile};
use crate::store::{Connections, Store};
use crate::telemetry::Metrics;
use crate::value::Map;

pub(crate) struct Snapshot {
    /// The gate without the tools of connectors. Calls use [`Snapshot::gate`], which adds them.
    pub(super) base_gate: Arc<Gate>,
    pub(super) supervisors: Vec<(Arc<Connector>, Arc<Supervisor>)>,
    /// Set if there are any supervisors.
    pub(super) connectors: Option<Arc<Connectors>>,
    pub(super) cached_gate: ArcSwapOption<CachedGate>,
    pub files: Vec<Arc<LoadedFile>>,
    pub(super) load_diagnostics: Arc<FileDiagnostics>,
    pub connections: Connections,
    /// The variants of this snapshot for people who have personal connectors, by name.
    pub(super) personal_snapshots: Mutex<HashMap<String, Arc<Snapshot>>>,
    hub_state: Weak<HubState>,
    pub(super) fakes: Option<Arc<Fakes>>,
    /// The hash under which the scripts are stored. It is set once a run has needed it.
    pub(super) scripts_hash: OnceLock<String>,
    /// The variants of this snapshot with the scripts of older runs, by the hash of those scripts.
    pub(super) pinned_snapshots: Mutex<HashMap<String, Arc<Snapshot>>>,
}

/// A gate with the tools of connectors. It is valid until the connectors' generation changes.
pub(super) struct CachedGate {
    pub generation: u64,
    pub gate: Arc<Gate>,
}

impl Snapshot {
    pub(super) fn empty(store: Arc<Store>, metrics: Arc<Metrics>) -> Self {
        Self {
            base_gate: Arc::new(Gate { catalog: Arc::default(), store, metrics }),
            supervisors: Vec::new(),
            connectors: None,
            cached_gate: ArcSwapOption::default(),
            files: Vec::new(),
            load_diagnostics: Arc::default(),
            connections: Connections::default(),
            personal_snapshots: Mutex::default(),
            hub_state: Weak::new(),
            fakes: None,
            scripts_hash: OnceLock::new(),
            pinned_snapshots: Mutex::default(),
        }
    }

    pub(super) fn new(state: &Arc<HubState>, mut catalog: Catalog, files: Vec<Arc<LoadedFile>>) -> Self {
        let mut supervisors = Vec::new();
        if let Some(fakes) = &state.fakes {
            // A test starts no server.
            let operations = |connector: &Connector| {
                Some(Api::read_file(connector, &catalog.layout)?.map(|api| api.tools(connector)))
            };
            catalog = catalog.with_faked_connector_tools(&fakes.connector_tools.lock(), operations);
        } else {
            for connector in &catalog.connectors {
                if let Some(supervisor) = state.connectors.supervisor_for(connector) {
                    supervisors.push((connector.clone(), supervisor));
                }
            }
        }
        let connectors = (!supervisors.is_empty()).then(|| state.connectors.clone());
        let gate = Gate { catalog: Arc::new(catalog), store: state.store.clone(), metrics: state.metrics.clone() };
        Self {
            base_gate: Arc::new(gate),
            supervisors,
            connectors,
            files,
            hub_state: Arc::downgrade(state),
            fakes: state.fakes.clone(),
            ..Self::empty(state.store.clone(), state.metrics.clone())
        }
    }

    /// Returns what the files declare, without the tools of connectors.
    pub fn catalog(&self) -> &Catalog {
        &self.base_gate.catalog
    }

    pub fn permissions<'a>(&'a self, caller: &'a Caller) -> Permissions<'a> {
        self.base_gate.permissions(caller)
    }

    /// Returns exactly the tools that `caller` can call.
    pub fn list(&self, caller: &Caller) -> Vec<ListedTool> {
        self.list_kind(DefinitionKind::Tool, caller)
    }

    pub fn list_kind(&self, kind: DefinitionKind, caller: &Caller) -> Vec<ListedTool> {
        callable_tools(&self.gate().policy(caller).for_kind(kind))
    }

    /// Whether `error` is the refusal of a tool that does not exist for this caller.
    pub fn is_hidden_tool_error(&self, caller: &Caller, name: &str, error: &Error) -> bool {
        error.kind() == ErrorKind::Denied
            && matches!(self.gate().policy(caller).authorize(name), Err(Refusal::Hidden(_)))
    }

    pub(super) fn hub(&self) -> Result<Hub> {
        Hub::upgrade(&self.hub_state)
    }
}

pub(super) fn callable_tools(policy: &Policy) -> Vec<ListedTool> {
    let tools = policy.callable().map(|(name, chain)| {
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
            listing: listing_of(top),
        }
    });
    tools.collect()
}

/// An override with a `run` may return anything, so the server's output schema no longer applies.
fn listing_of(top: Layer) -> Option<Arc<Map>> {
    let mut listing = top.inherited(|tool| tool.listing.clone())?;
    if top.nearest_handler().is_some_and(|(layer, _)| layer.tool().is_override) {
        Arc::make_mut(&mut listing).shift_remove("outputSchema");
    }
    Some(listing)
}
