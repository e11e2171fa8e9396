//! The catalog: an immutable snapshot of everything that a hub declares.
//!
//! - [`Catalog`] has every definition of every name. Flows, agents, teams and connectors' tools are all tools in it.
//!   It also finds the problems that involve several files (`references.rs` and `warnings.rs`).
//! - [`Chain`] is what one name means for one caller: a tool, the overrides that wrap it, and the tools that it hides.
//!   `precedence.rs` defines their order, from the *weakest* to the *strongest*.
//! - [`Layer`] is the tool or one of the overrides in a chain, with the fields that it inherits.
//!
//! A run has a catalog of the scripts that it is pinned to. That one takes its guards from the *live* catalog, so an
//! old run cannot avoid a new guard.

mod agents;
mod chain;
mod connectors;
mod explain;
mod fakes;
mod flows;
mod precedence;
mod references;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

pub use chain::{Chain, Layer};

use crate::domain::{
    Agent, Caller, Connector, DefinitionKind, Definitions, Environment, Flow, Layout, Origin, Scope, Settings, Team,
    Tool,
};
use crate::error::Error;
use flows::flow_as_tool;
use precedence::compare_precedence;

#[derive(Clone, Default)]
pub struct Catalog {
    pub settings: Settings,
    pub environment: Environment,
    pub layout: Layout,
    pub agents: BTreeMap<String, Arc<Agent>>,
    pub teams: BTreeMap<String, Arc<Team>>,
    pub flows: BTreeMap<String, Arc<Flow>>,
    /// Sorted by precedence, weakest first.
    pub connectors: Vec<Arc<Connector>>,
    /// The personal connectors that are left out because one of the hub's has the same name.
    conflicting_connectors: Vec<Arc<Connector>>,
    /// The tool that stands in for each of `connectors`. It is disabled unless the server's tools are known.
    placeholders: Vec<Arc<Tool>>,
    /// Why tools of connectors were left out.
    pub withheld: Vec<Error>,
    /// Every definition of each name, weakest first.
    tools: BTreeMap<String, Vec<Arc<Tool>>>,
    /// The live catalog, whose guards apply. It is set only in the catalog of a run's pinned scripts.
    live: Option<Arc<Catalog>>,
}

impl Catalog {
    pub fn new<'a>(files: impl IntoIterator<Item = &'a Definitions>, environment: Environment, layout: Layout) -> Self {
        let mut catalog = Self { environment, layout, ..Self::default() };
        let mut default_agent = None;
        let mut connectors = Vec::new();
        for file in files {
            default_agent = default_agent.or(file.default_agent.clone());
            connectors.extend(file.connectors.iter().cloned());
            if let Some(settings) = &file.settings {
                catalog.settings = settings.clone();
            }
            catalog.agents.extend(file.agents.iter().map(|agent| (agent.name.clone(), agent.clone())));
            catalog.teams.extend(file.teams.iter().map(|team| (team.name.clone(), team.clone())));
            catalog.flows.extend(file.flows.iter().map(|flow| (flow.name.clone(), flow.clone())));
            for tool in &file.tools {
                catalog.add_tool(tool.clone());
            }
            for flow in &file.flows {
                catalog.add_tool(flow_as_tool(flow));
            }
        }
        catalog.settings.agent = catalog.settings.agent.or(default_agent);
        catalog.set_connectors(connectors);
        catalog.add_agent_tools();
        catalog.sort_tools();
        catalog
    }

    /// Call `sort_tools` after the last one.
    fn add_tool(&mut self, tool: Arc<Tool>) {
        self.tools.entry(tool.name.clone()).or_default().push(tool);
    }

    fn sort_tools(&mut self) {
        for definitions in self.tools.values_mut() {
            definitions.sort_by(|a, b| compare_precedence(a, b));
        }
    }

    /// Puts a catalog of pinned scripts under the live settings, agents, teams, connectors, databases and guards.
    pub fn with_live_guards(self, live: Arc<Catalog>) -> Self {
        let mut catalog = Self {
            settings: live.settings.clone(),
            agents: live.agents.clone(),
            teams: live.teams.clone(),
            connectors: live.connectors.clone(),
            placeholders: live.placeholders.clone(),
            live: Some(live.clone()),
            ..self
        };
        catalog.tools.retain(|name, _| DefinitionKind::of(name) != DefinitionKind::Database);
        for database in live.databases() {
            catalog.add_tool(database.clone());
        }
        catalog.add_agent_tools();
        catalog
    }

    /// Returns the tools that a run is not pinned to. It always uses the live built-in, external and browser tools.
    pub fn unpinned_tools(&self) -> Definitions {
        let tools = self
            .all_tools()
            .filter(|tool| matches!(tool.origin, Origin::BuiltIn | Origin::External | Origin::Browser))
            .cloned()
            .collect();
        Definitions { tools, ..Definitions::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str)
    }

    /// Returns every definition of `name` in any scope, weakest first.
    pub fn definitions(&self, name: &str) -> &[Arc<Tool>] {
        self.tools.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns every definition of every name, and each connector's placeholder.
    pub fn all_tools(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.tools.values().flatten().chain(self.connectors.iter().map(|connector| &connector.placeholder))
    }

    /// Returns what `name` means for this caller. It does not check whether the caller may call it.
    pub fn resolve(&self, name: &str, caller: &Caller) -> Option<Chain<'_>> {
        let definitions = self.definitions_in_scope(name, caller);
        let live_definitions = self.live.as_ref().map(|live| {
            let live_definitions = live.definitions_in_scope(name, caller);
            // A tool that has since been deleted keeps the guards that it had.
            let is_deleted = live_definitions.iter().all(|tool| tool.is_override);
            if is_deleted { [&definitions[..], &live_definitions].concat() } else { live_definitions }
        });
        Chain::new(definitions, live_definitions)
    }

    fn definitions_in_scope(&self, name: &str, caller: &Caller) -> Vec<&Tool> {
        let mut definitions =
            self.definitions(name).iter().map(Arc::as_ref).filter(|tool| tool.scope.includes(caller)).collect();
        self.apply_connector_precedence(name, caller, &mut definitions);
        definitions
    }

    /// Returns the permissions that acting in `scope` needs, or `None` if no such agent, team or flow is declared.
    pub fn restrictions_of(&self, scope: &Scope) -> Option<&[String]> {
        if let Some(live) = &self.live
            && let Some(restrictions) = live.restrictions_of(scope)
        {
            return Some(restrictions);
        }
        match scope {
            Scope::BuiltIn | Scope::Global => Some(&[]),
            Scope::Agent(name) => self.agents.get(name).map(|agent| &agent.restricted[..]),
            Scope::Team(name) => self.teams.get(name).map(|team| &team.restricted[..]),
            Scope::Flow(name) => self.flows.get(name).map(|flow| &flow.restricted[..]),
        }
    }

    /// Returns the declared names of the same kind as `scope`.
    pub fn scope_names(&self, scope: &Scope) -> Vec<&String> {
        match scope {
            Scope::BuiltIn | Scope::Global => Vec::new(),
            Scope::Agent(_) => self.agents.keys().collect(),
            Scope::Team(_) => self.teams.keys().collect(),
            Scope::Flow(_) => self.flows.keys().collect(),
        }
    }

    /// Returns every permission that a guard names, or that connecting an account needs.
    pub fn permissions(&self) -> BTreeSet<String> {
        let mut permissions = BTreeSet::new();
        for tool in self.all_tools() {
            permissions.extend(tool.guard.restricted.iter().cloned());
            permissions.extend(tool.guard.approval.as_ref().and_then(|rule| rule.by.clone()));
        }
        permissions.extend(self.agents.values().flat_map(|agent| &agent.restricted).cloned());
        permissions.extend(self.teams.values().flat_map(|team| &team.restricted).cloned());
        let per_user_connectors = self.connectors.iter().filter(|connector| connector.per_user);
        permissions.extend(per_user_connectors.map(|connector| connector.permission()));
        permissions
    }

    /// Returns the definitions of every database, in any scope.
    pub fn databases(&self) -> impl Iterator<Item = &Arc<Tool>> {
        let prefix = DefinitionKind::Database.prefix();
        let from_prefix = self.tools.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.take_while(move |(name, _)| name.starts_with(prefix)).flat_map(|(_, definitions)| definitions)
    }

    pub fn database_urls(&self) -> impl Iterator<Item = &str> {
        self.databases().filter_map(|database| match &database.origin {
            Origin::Database { url } if !url.is_empty() => Some(&**url),
            _ => None,
        })
    }

    pub fn sends_email(&self) -> bool {
        self.all_tools().filter_map(|tool| tool.uses.as_ref()).any(|uses| !uses.email.is_empty())
    }

    /// Returns the names of the variables that something uses as a secret.
    pub fn secret_names(&self) -> BTreeSet<&str> {
        let tool_secrets = self.all_tools().filter_map(|tool| tool.uses.as_ref()).flat_map(|uses| &uses.secrets);
        let webhook_secrets = self.flows.values().filter_map(|flow| Some(&flow.webhook.as_ref()?.secret));
        let service_secrets = self.settings.messaging.keys().flat_map(|service| service.secret_names()).copied();
        tool_secrets.chain(webhook_secrets).map(String::as_str).chain(service_secrets).collect()
    }
}
