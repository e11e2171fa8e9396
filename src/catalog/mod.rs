//! An immutable snapshot of everything that a hub declares.

mod agents;
mod chain;
mod connectors;
mod explain;
mod fakes;
mod review;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;

pub use chain::{Chain, Layer, LayerApproval};

use crate::domain::{
    Agent, Call, Caller, Connector, DefinitionKind, Definitions, Environment, Flow, Guard, Handler, HandlerEffect,
    Impact, Layout, Origin, Output, Scope, Settings, Team, Tool,
};
use crate::error::Result;
use crate::value::Value;

#[derive(Clone, Default)]
pub struct Catalog {
    pub settings: Settings,
    pub environment: Environment,
    pub layout: Layout,
    pub agents: BTreeMap<String, Arc<Agent>>,
    pub teams: BTreeMap<String, Arc<Team>>,
    pub flows: BTreeMap<String, Arc<Flow>>,
    /// Weakest first.
    pub connectors: Vec<Arc<Connector>>,
    /// The personal ones that have a name of the hub's own.
    left_out: Vec<Arc<Connector>>,
    /// One for each of `connectors`. It is disabled unless its server's tools are known.
    placeholders: Vec<Arc<Tool>>,
    /// Every definition of each name, weakest first.
    tools: BTreeMap<String, Vec<Arc<Tool>>>,
    /// In the catalog of a run's pinned scripts: the live one, whose guards apply.
    today: Option<Arc<Catalog>>,
}

/// Precedence: of the definitions of a name that are in scope, the greatest wins.
fn strength(tool: &Tool) -> impl Ord + '_ {
    (
        &tool.scope,
        tool.is_override,
        !tool.source.is_from_tool_dir,
        !tool.guard.restricted.is_empty(),
        Reverse(&tool.source.location),
    )
}

impl Catalog {
    pub fn new<'a>(files: impl IntoIterator<Item = &'a Definitions>, environment: Environment, layout: Layout) -> Self {
        let mut catalog = Self { environment, layout, ..Self::default() };
        let mut default_agent = None;
        for file in files {
            default_agent = default_agent.or(file.default_agent.clone());
            catalog.connectors.extend(file.connectors.iter().cloned());
            if let Some(settings) = &file.settings {
                catalog.settings = settings.clone();
            }
            catalog.agents.extend(file.agents.iter().map(|agent| (agent.name.clone(), agent.clone())));
            catalog.teams.extend(file.teams.iter().map(|team| (team.name.clone(), team.clone())));
            catalog.flows.extend(file.flows.iter().map(|flow| (flow.name.clone(), flow.clone())));
            for tool in file.tools.iter().cloned().chain(file.flows.iter().map(|flow| flow_as_tool(flow))) {
                catalog.tools.entry(tool.name.clone()).or_default().push(tool);
            }
        }
        catalog.settings.agent = catalog.settings.agent.or(default_agent);
        let connectors = std::mem::take(&mut catalog.connectors);
        catalog.set_connectors(connectors);
        catalog.add_agent_tools();
        catalog.sorted()
    }

    fn sorted(mut self) -> Self {
        self.tools.values_mut().for_each(|definitions| definitions.sort_by(|a, b| strength(a).cmp(&strength(b))));
        self
    }

    /// Puts a catalog of pinned scripts under today's settings, agents, teams, connectors and guards.
    pub fn with_live_guards(self, today: Arc<Catalog>) -> Self {
        let (settings, agents, teams) = (today.settings.clone(), today.agents.clone(), today.teams.clone());
        let (connectors, placeholders) = (today.connectors.clone(), today.placeholders.clone());
        let mut catalog = Self { settings, agents, teams, connectors, placeholders, today: Some(today), ..self };
        catalog.add_agent_tools();
        catalog
    }

    /// The tools that a run does not keep: programs and built-in ones are always today's.
    pub fn without_scripts(&self) -> Definitions {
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

    /// Every definition of `name` in any scope, weakest first.
    pub fn definitions(&self, name: &str) -> &[Arc<Tool>] {
        self.tools.get(name).map_or(&[], Vec::as_slice)
    }

    /// With what stands for each connector's.
    pub fn all_tools(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.tools.values().flatten().chain(self.connectors.iter().map(|connector| &connector.placeholder))
    }

    /// What `name` means for this caller.
    pub fn resolve(&self, name: &str, caller: &Caller) -> Option<Chain<'_>> {
        let own = self.in_scope(name, caller);
        // A tool that is gone today keeps the guards that it had.
        let todays = self.today.as_ref().map(|today| today.in_scope(name, caller));
        let todays = todays
            .map(|found| if found.iter().all(|tool| tool.is_override) { [&own[..], &found].concat() } else { found });
        Chain::new(own, todays)
    }

    fn in_scope(&self, name: &str, caller: &Caller) -> Vec<&Tool> {
        let mut found =
            self.definitions(name).iter().map(Arc::as_ref).filter(|tool| tool.scope.includes(caller)).collect();
        self.choose_connector(name, caller, &mut found);
        found
    }

    /// The permissions that acting in `scope` needs, or `None` if no such agent, team or flow is declared.
    pub fn restrictions_of(&self, scope: &Scope) -> Option<&[String]> {
        let own = || match scope {
            Scope::BuiltIn | Scope::Global => Some(&[][..]),
            Scope::Agent(name) => self.agents.get(name).map(|agent| &agent.restricted[..]),
            Scope::Team(name) => self.teams.get(name).map(|team| &team.restricted[..]),
            Scope::Flow(name) => self.flows.get(name).map(|flow| &flow.restricted[..]),
        };
        self.today.as_ref().and_then(|today| today.restrictions_of(scope)).or_else(own)
    }

    /// The declared names of the same kind as `scope`.
    pub fn scope_names(&self, scope: &Scope) -> Vec<&String> {
        match scope {
            Scope::BuiltIn | Scope::Global => Vec::new(),
            Scope::Agent(_) => self.agents.keys().collect(),
            Scope::Team(_) => self.teams.keys().collect(),
            Scope::Flow(_) => self.flows.keys().collect(),
        }
    }

    /// Every permission that some guard names.
    pub fn permissions(&self) -> BTreeSet<String> {
        let guards = self.all_tools().map(|tool| &tool.guard);
        let of_tools =
            guards.flat_map(|guard| guard.restricted.iter().chain(guard.approval.iter().flat_map(|rule| &rule.by)));
        let of_agents = self.agents.values().flat_map(|agent| &agent.restricted);
        let of_teams = self.teams.values().flat_map(|team| &team.restricted);
        let to_connect =
            self.connectors.iter().filter(|connector| connector.per_user).map(|connector| connector.permission());
        of_tools.chain(of_agents).chain(of_teams).cloned().chain(to_connect).collect()
    }

    /// The names of the variables that something uses as a secret.
    pub fn secret_names(&self) -> BTreeSet<&str> {
        let used = self.all_tools().filter_map(|tool| tool.uses.as_ref()).flat_map(|uses| &uses.secrets);
        used.chain(self.flows.values().filter_map(|flow| flow.webhook.as_ref())).map(String::as_str).collect()
    }
}

/// A flow is started through the gate like any tool.
fn flow_as_tool(flow: &Flow) -> Arc<Tool> {
    Arc::new(Tool {
        description: Some(flow.description.clone()),
        params: Some(flow.params.clone()),
        uses: Some(flow.uses.clone()),
        timeout: Some(crate::value::HumanDuration::MAX),
        guard: Guard { restricted: flow.restricted.clone(), approval: None },
        handler: Some(Arc::new(StartFlow(flow.name.clone()))),
        disabled: flow.disabled.clone(),
        ..Tool::new(DefinitionKind::Flow.qualify(&flow.name), Scope::Global, flow.source.clone(), Origin::Flow)
    })
}

struct StartFlow(String);

#[async_trait]
impl Handler for StartFlow {
    fn effect(&self, call: &Call) -> HandlerEffect {
        // With a stable key, a second start finds the same run. In a dry run, the run is a dry run too.
        if call.stable_key.get().is_some() || call.context.dry_run {
            return HandlerEffect::Indirect;
        }
        HandlerEffect::Local(Impact::Change(format!("start flow \"{}\"", self.0)))
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        call.context.hub.start_flow(call.clone(), &self.0, args).await
    }
}
