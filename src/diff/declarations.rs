//! Compares what is not a tool's own: settings, connectors, databases, triggers, agents and teams.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Change, Finding, quote};
use super::fields::Rule::{Exact, Grant, Ignored, Limit, Neutral};
use super::fields::{self, Rules};
use super::version::Version;
use crate::catalog::Catalog;
use crate::domain::{DefinitionKind, Flow, Scope, Settings, Verification, Webhook};
use crate::value::{Value, json};

/// A model's key is sent to its `base_url`, so those of a model and its fallbacks are compared as one field.
const MODEL_URLS: &str = "base_url";
const SETTINGS: &Rules = &[
    ("allow_private", Grant),
    ("auth.allow", Grant),
    ("auth.groups", Grant),
    ("auth.", Exact),
    ("auth", Grant),
    ("browser.", Exact),
    ("browser", Grant),
    ("built_ins", Grant),
    ("code_mode", Grant),
    ("connect.", Exact),
    ("connect", Grant),
    ("description", Neutral),
    ("files", Grant),
    ("limits", Neutral),
    ("model", Neutral),
    (MODEL_URLS, Exact),
    ("notify", Grant),
    ("python.interpreter", Exact),
    ("python", Grant),
    ("restricted_surfaces", Grant),
    ("sandbox", Limit),
    ("slack.agent", Exact),
    ("slack", Grant),
    ("whatsapp.agent", Exact),
    ("whatsapp.template", Neutral),
    ("whatsapp", Grant),
];
/// For databases too. Guards and `enabled` show in what each caller gets.
const CONNECTOR: &Rules = &[
    ("approval", Ignored),
    ("restricted", Ignored),
    ("enabled", Ignored),
    ("disabled_tools", Limit),
    ("per_user", Limit),
    ("read_only", Limit),
    ("prompts", Grant),
    ("relay", Grant),
    ("resources", Grant),
    ("tools", Grant),
    ("description", Neutral),
    ("max_connections", Neutral),
    ("max_rows", Neutral),
    ("timeout", Neutral),
];
const TRIGGERS: &Rules = &[
    ("run_as", Exact),
    ("schedule", Grant),
    ("timezone", Neutral),
    ("webhook.", Exact),
    ("webhook", Grant),
    ("", Ignored),
];
const AGENT_OR_TEAM: &Rules =
    &[("restricted", Limit), ("lead", Grant), ("members", Grant), (MODEL_URLS, Exact), ("", Neutral)];

/// Declarations by their kind, name and scope, each with the fields to compare.
type Declarations = BTreeMap<(&'static str, String, Scope), Value>;

pub(super) fn compare(before: &Version, after: &Version) -> Vec<Change> {
    let name = &after.catalog.settings.name;
    let findings = fields::compare(&settings(&before.catalog.settings), &settings(&after.catalog.settings), SETTINGS);
    let mut changes: Vec<_> = findings.into_iter().map(|finding| finding.about("hub", name)).collect();

    let (old, new) = (declarations(&before.catalog), declarations(&after.catalog));
    for key @ (kind, name, scope) in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let findings = match (*kind, old.get(key), new.get(key)) {
            ("agent" | "team", None, _) => vec![Finding::widens("is new")],
            ("agent" | "team", _, None) => vec![Finding::other("is gone")],
            ("agent" | "team", Some(old), Some(new)) => fields::compare(old, new, AGENT_OR_TEAM),
            (_, _, None) => continue,
            ("flow", old, Some(new)) => fields::compare(old.unwrap_or_default(), new, TRIGGERS),
            (_, old, Some(new)) => fields::compare(old.unwrap_or(&connector(&json!({}))), new, CONNECTOR),
        };
        let suffix = scope.owner().map(|owner| format!(" (for {} {})", scope.kind(), quote(owner))).unwrap_or_default();
        changes.extend(
            findings.into_iter().map(|it| Finding { detail: it.detail + suffix.as_str(), ..it }.about(kind, name)),
        );
    }
    for (name, new) in &after.catalog.flows {
        if let Some(old) = before.catalog.flows.get(name) {
            changes.extend(compare_flow_code(before, old, new).into_iter().map(|it| it.about("flow", name)));
        }
    }
    changes
}

/// Fills in the defaults that give access, since removing such a field may widen it.
fn settings(settings: &Settings) -> Value {
    fn merge(defaults: &mut Value, declared: &Value) {
        match (defaults, declared) {
            (Value::Object(defaults), Value::Object(declared)) => {
                declared.iter().for_each(|(name, value)| merge(defaults.entry(name).or_insert(Value::Null), value));
            }
            (Value::Object(_), Value::Array(_)) | (_, Value::Null) => {}
            (default, value) => *default = value.clone(),
        }
    }
    let Settings { files, python, restricted_surfaces, sandbox, .. } = Settings::default();
    let mut fields = json!({
        "agent": settings.agent,
        "built_ins": true,
        "files": { "read": files.read.0, "write": files.write.0 },
        "python": { "network": python.network, "write": python.write.0 },
        "restricted_surfaces": restricted_surfaces,
        "sandbox": sandbox,
    });
    merge(&mut fields, settings.declared.as_deref().unwrap_or_default());
    if fields["python"]["read"].is_null() {
        fields["python"]["read"] = json!(["files.read"]);
    }
    fields[MODEL_URLS] = model_urls(&fields["model"]).into();
    // Each of these is on if it is `true` or any table, even an empty one.
    for name in ["browser", "connect", "slack", "whatsapp"] {
        match &mut fields[name] {
            Value::Null | Value::Bool(false) => {}
            Value::Object(table) => _ = table.insert("enabled".into(), true.into()),
            other => *other = json!({ "enabled": true }),
        }
    }
    fields
}

fn model_urls(model: &Value) -> Vec<Value> {
    match model {
        Value::Array(models) => models.iter().flat_map(model_urls).collect(),
        Value::Object(table) => {
            table.get(MODEL_URLS).cloned().into_iter().chain(model_urls(&model["fallback"])).collect()
        }
        _ => Vec::new(),
    }
}

fn connector(declared: &Value) -> Value {
    let mut fields = declared.clone();
    for name in ["tools", "prefix"] {
        if fields[name].is_null() {
            fields[name] = true.into();
        }
    }
    for name in ["tools", "relay"] {
        if fields[name].as_array().is_some_and(|globs| globs.contains(&json!("*"))) {
            fields[name] = true.into();
        }
    }
    fields
}

fn declarations(catalog: &Catalog) -> Declarations {
    let mut all = Declarations::new();
    for (name, tool) in catalog.connectors.iter().map(|connector| (&connector.name, &connector.placeholder)) {
        if !tool.is_turned_off() {
            all.insert(("connector", name.clone(), tool.scope.clone()), connector(tool.source.declared()));
        }
    }
    for tool in catalog.databases().filter(|tool| !tool.is_turned_off()) {
        let name = DefinitionKind::split(&tool.name).1.to_owned();
        all.insert(("database", name, tool.scope.clone()), connector(tool.source.declared()));
    }
    for (name, flow) in &catalog.flows {
        all.insert(("flow", name.clone(), Scope::Global), flow.source.declared().clone());
    }
    for (name, agent) in &catalog.agents {
        let model = &agent.source.declared()["model"];
        let fields = json!({ "restricted": agent.restricted, "instructions": agent.instructions, "model": model, MODEL_URLS: model_urls(model) });
        all.insert(("agent", name.clone(), Scope::Global), fields);
    }
    for (name, team) in &catalog.teams {
        let fields = json!({
            "restricted": team.restricted,
            "lead": team.lead,
            "members": team.members,
            "instructions": team.instructions,
        });
        all.insert(("team", name.clone(), Scope::Global), fields);
    }
    all
}

/// A flow has guards in its code, so any change to that may weaken one.
fn compare_flow_code(before: &Version, old: &Flow, new: &Flow) -> Vec<Finding> {
    let mut findings = Vec::new();
    if old.source.version == new.source.version {
        return findings;
    }
    let files = before.files.iter().filter(|file| file.path() == old.source.location.file);
    if files.flat_map(|file| file.texts()).any(|text| text.contains(".approve")) {
        findings.push(Finding::widens("may need fewer approvals, since the file with its `job.approve` has changed"));
    }
    if let Some(Webhook { verification: Verification::Script(_), .. }) = &new.webhook {
        findings.push(Finding::widens("may accept more deliveries, since the file with its `verify` has changed"));
    }
    findings
}
