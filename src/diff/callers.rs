//! Compares what each name means for each caller, by asking the policy that the gate asks.
//!
//! Permissions only add up, so the callers here have them all, and `chains.rs` compares which ones a tool needs.

use std::collections::{BTreeMap, BTreeSet};

use super::chains;
use super::change::{Change, Finding, quote};
use super::version::Version;
use crate::access::{Permissions, Policy, Refusal, SameGrants};
use crate::catalog::{Catalog, Chain};
use crate::connector::Api;
use crate::domain::{BrowserSettings, Caller, Connector, DefinitionKind, Origin, Principal, Scope, Surface, Tool};

/// The agent, team and flow that a caller is in, if any.
type Scopes = BTreeSet<Scope>;

/// Whom a finding about a tool is listed under.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Tool,
    Schema,
    /// The finding's detail is a verb, which the tool's name follows.
    Agent(String),
    Permission(String),
}

type Findings = BTreeMap<(Subject, Finding), BTreeSet<Scopes>>;

struct Side {
    catalog: Catalog,
    grants: SameGrants,
}

pub(super) fn compare(before: &Version, after: &Version) -> Vec<Change> {
    let assumed = AssumedTools::new([before, after]);
    let [before, after] = [before, after].map(|version| Side::new(&version.catalog, &assumed));
    let names: BTreeSet<_> = before.catalog.names().chain(after.catalog.names()).collect();
    let all: BTreeMap<_, _> = names.into_iter().map(|name| (name, compare_name(&before, &after, name))).collect();

    let mut changes = Vec::new();
    for (name, findings) in &all {
        let mut definitions = after.catalog.definitions(name).iter().chain(before.catalog.definitions(name));
        let connector = definitions.find_map(|tool| connector_of(tool));
        let connector_name = connector.map(|server| format!("{}{server}", Connector::PREFIX));
        let is_connector = connector_name.as_deref() == Some(name);
        // What holds for a whole connector is not repeated for each of its tools.
        let of_connector = connector_name.filter(|_| !is_connector).and_then(|name| all.get(name.as_str()));
        for (key @ (subject, finding), scopes) in findings {
            if of_connector.is_none_or(|of_connector| of_connector.get(key) != Some(scopes)) {
                changes.push(to_change(name, connector.filter(|_| is_connector), subject, finding, scopes));
            }
        }
    }
    changes
}

fn connector_of(tool: &Tool) -> Option<&str> {
    if let Origin::Connector { server, .. } = &tool.origin { Some(server) } else { None }
}

/// The names that an override or an agent has, and that neither version defines. Each is assumed to exist.
struct AssumedTools {
    names: BTreeSet<String>,
    /// Those that no connector could have. They may be in `$TOOL_DIR`, or in a Python file that cannot be imported here.
    own_names: BTreeSet<String>,
}

impl AssumedTools {
    fn new(versions: [&Version; 2]) -> Self {
        let catalogs = versions.map(|version| &version.catalog);
        // A glob then stands for the unknown tools that it matches.
        let has_unknown_files = versions.iter().any(|version| !version.optional_file_errors.is_empty());
        let mut names = BTreeSet::new();
        for catalog in catalogs {
            let listed = catalog.agents.values().flat_map(|agent| &agent.tools).flat_map(|tools| tools.entries());
            names.extend(listed.filter(|entry| has_unknown_files || !entry.is_glob()).map(|entry| entry.text.clone()));
            names.extend(catalog.names().map(String::from));
        }
        names.retain(|name| catalogs.iter().flat_map(|catalog| catalog.definitions(name)).all(|tool| tool.is_override));
        names.remove(BrowserSettings::ALLOWLIST_ENTRY);
        let is_own = |name: &&String| {
            !name.starts_with(Connector::PREFIX) && catalogs.iter().all(|catalog| !catalog.may_be_connector_tool(name))
        };
        Self { own_names: names.iter().filter(is_own).cloned().collect(), names }
    }
}

impl Side {
    fn new(declared: &Catalog, assumed: &AssumedTools) -> Self {
        let operations =
            |connector: &Connector| Some(Api::read_file(connector, &declared.layout)?.ok()?.tools(connector));
        let catalog = declared.with_assumed_connector_tools(&assumed.names, operations);
        let catalog = catalog.with_assumed_tools(&assumed.own_names);
        Self { grants: SameGrants(catalog.permissions().into_iter().collect()), catalog }
    }

    /// Returns the definitions that a script would reach, whether or not they are offered to this caller.
    fn resolve(&self, name: &str, scopes: &Scopes) -> Option<Chain<'_>> {
        let chain = self.catalog.resolve(name, &caller(scopes, Surface::Mcp))?;
        chain.active_definitions().iter().all(|tool| !tool.is_turned_off()).then_some(chain)
    }

    fn offers(&self, name: &str, scopes: &Scopes, surface: Surface) -> bool {
        let caller = caller(scopes, surface);
        let policy = Policy::new(&self.catalog, Permissions::without_settings(&caller, &self.grants));
        let decision = policy.for_kind(DefinitionKind::of(name).listed_as()).authorize(name);
        matches!(decision, Ok(_) | Err(Refusal::Unavailable(_)))
    }
}

fn caller(scopes: &Scopes, surface: Surface) -> Caller {
    let mut caller = Caller::on_surface(Principal::Person(String::new()), surface);
    for scope in scopes.iter().cloned() {
        match scope {
            Scope::Agent(name) => caller.agent = Some(name),
            Scope::Team(name) => caller.team = Some(name),
            Scope::Flow(name) => caller.flow = Some(name),
            Scope::BuiltIn | Scope::Global => {}
        }
    }
    caller
}

/// Returns each combination of scopes in which the name can mean something else. Nobody is in one that is gone.
fn relevant_scopes(before: &Side, after: &Side, name: &str) -> Vec<Scopes> {
    let definitions = before.catalog.definitions(name).iter().chain(after.catalog.definitions(name));
    let mut scopes: Scopes = definitions.map(|tool| tool.scope.clone()).collect();
    scopes.extend(after.catalog.agents.keys().cloned().map(Scope::Agent));
    scopes.retain(|scope| scope.owner().is_some() && after.catalog.restrictions_of(scope).is_some());

    let mut combinations = vec![Scopes::new()];
    for kind in ["agent", "team", "flow"] {
        let without_kind = combinations.clone();
        for scope in scopes.iter().filter(|scope| scope.kind() == kind) {
            combinations.extend(without_kind.iter().map(|others| others.iter().chain([scope]).cloned().collect()));
        }
    }
    combinations
}

fn compare_name(before: &Side, after: &Side, name: &str) -> Findings {
    let mut findings = Findings::new();
    for scopes in relevant_scopes(before, after, name) {
        let (old, new) = (before.resolve(name, &scopes), after.resolve(name, &scopes));
        let offer_change = |surface: Surface| {
            let was_offered = old.is_some() && before.offers(name, &scopes, surface.clone());
            let is_offered = new.is_some() && after.offers(name, &scopes, surface);
            (was_offered != is_offered).then_some(is_offered)
        };
        let mut add = |subject, finding, scopes: &Scopes| {
            findings.entry((subject, finding)).or_default().insert(scopes.clone());
        };

        if let Some(scope @ Scope::Agent(agent)) = scopes.first() {
            if let Some(gains) = offer_change(Surface::Mcp) {
                let others = scopes.iter().filter(|other| *other != scope).cloned().collect();
                add(Subject::Agent(agent.clone()), gains_or_loses(gains), &others);
            }
        } else if old.is_some() && new.is_some() {
            for (surface, whom) in [(Surface::Mcp, "to MCP and API clients"), (Surface::Web, "in the console")] {
                if let Some(widens) = offer_change(surface) {
                    let detail = format!("is {} offered {whom}", if widens { "now" } else { "no longer" });
                    add(Subject::Tool, Finding { detail, widens }, &scopes);
                }
            }
        }
        // An agent is compared as a declaration.
        if DefinitionKind::of(name) == DefinitionKind::Agent {
            continue;
        }
        for finding in chains::compare(old.as_ref(), new.as_ref()) {
            add(Subject::Tool, finding, &scopes);
        }
        for (permission, gains) in chains::compare_holders(old.as_ref(), new.as_ref()) {
            add(Subject::Permission(permission), gains_or_loses(gains), &scopes);
        }
        for finding in old.iter().zip(&new).flat_map(|(old, new)| chains::compare_schemas(old, new)) {
            add(Subject::Schema, finding, &scopes);
        }
    }
    // What holds in some scopes is not repeated for the narrower combinations of them.
    for all in findings.values_mut() {
        let is_implied = |scopes: &&Scopes| all.iter().any(|other| other != *scopes && other.is_subset(scopes));
        *all = all.iter().filter(|scopes| !is_implied(scopes)).cloned().collect();
    }
    findings
}

fn gains_or_loses(gains: bool) -> Finding {
    if gains { Finding::widens("gains") } else { Finding::other("loses") }
}

fn to_change(
    name: &str,
    connector: Option<&str>,
    subject: &Subject,
    finding: &Finding,
    all: &BTreeSet<Scopes>,
) -> Change {
    let describe = |scopes: &Scopes| {
        let parts = scopes.iter().map(|scope| format!("{} {}", scope.kind(), quote(scope.owner().unwrap_or_default())));
        parts.collect::<Vec<_>>().join(" in ")
    };
    let whom = all.iter().map(describe).collect::<Vec<_>>().join(", ");
    let suffix = if whom.is_empty() { whom } else { format!(" (for {whom})") };
    let with_detail = |object: &str| Finding { detail: format!("{}{object}{suffix}", finding.detail), ..*finding };
    let (kind, own_name) = DefinitionKind::split(name);
    match (subject, connector) {
        (Subject::Tool, Some(server)) => with_detail("").about("connector", server),
        (Subject::Tool, None) => with_detail("").about(kind.as_str(), own_name),
        (Subject::Schema, _) => with_detail("").about("schema", name),
        (Subject::Agent(agent), _) => with_detail(&format!(" {}", quote(name))).about("agent", agent),
        (Subject::Permission(permission), _) => {
            with_detail(&format!(" {}", quote(name))).about("permission", permission)
        }
    }
}
