//! Edits that load, and still must not go live.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{LoadedFile, Units};
use crate::domain::{Scope, Source, Surface};
use crate::error::{Error, Location};

fn revert(path: &str, old: &Units, new: &mut Units) {
    match old.get(path) {
        Some(unit) if new.get(path).is_none_or(|now| now.version != unit.version) => {
            _ = new.insert(path.to_owned(), unit.clone())
        }
        _ => _ = new.remove(path),
    }
}

/// An agent, a team or a flow has one definition. Of two, the file that has just changed gives way.
pub fn undo_doubles(old: &Units, new: &mut Units) -> Vec<Error> {
    let mut errors = Vec::new();
    while let Some((path, error)) = find_double(old, new) {
        revert(&path, old, new);
        errors.push(error);
    }
    errors
}

fn find_double(old: &Units, new: &Units) -> Option<(String, Error)> {
    let is_edited =
        |path: &String, unit: &LoadedFile| old.get(path).is_none_or(|before| before.version != unit.version);
    let (edited, untouched): (Vec<_>, Vec<_>) = new.iter().partition(|(path, unit)| is_edited(path, unit));
    let mut seen = HashMap::<String, &Location>::new();
    for (path, unit) in untouched.into_iter().chain(edited) {
        let all = &unit.definitions;
        let owners = owners(unit).map(|(scope, source, _)| (scope.to_string(), &source.location));
        for (what, location) in
            owners.chain(all.settings.iter().filter_map(|hub| Some(("the hub".to_owned(), hub.location.as_ref()?))))
        {
            if let Some(first) = seen.insert(what.clone(), location) {
                return Some((
                    path.clone(),
                    Error::invalid(format!("{what} is already declared at {first}")).at(location.clone()),
                ));
            }
        }
    }
    None
}

fn owners(unit: &LoadedFile) -> impl Iterator<Item = (Scope, &Source, &[String])> {
    let all = &unit.definitions;
    let agents = all.agents.iter().map(|one| (Scope::Agent(one.name.clone()), &one.source, &one.restricted[..]));
    let teams = all.teams.iter().map(|one| (Scope::Team(one.name.clone()), &one.source, &one.restricted[..]));
    agents
        .chain(teams)
        .chain(all.flows.iter().map(|one| (Scope::Flow(one.name.clone()), &one.source, &one.restricted[..])))
}

/// A guard may be on its way to a file that does not load yet, or is not there yet. So while any file is `broken`,
/// an edit that takes one away waits; while the folder is `unsettled`, the loss of a whole file does.
pub fn keep_guards(old: &Units, new: &mut Units, broken: bool, unsettled: bool) -> Vec<String> {
    let in_doubt = |(path, unit): &(&String, &Arc<LoadedFile>)| {
        new.get(*path).map_or(broken || unsettled, |now| broken && now.version != unit.version)
    };
    let in_doubt: Vec<_> = old.iter().filter(in_doubt).collect();
    if in_doubt.is_empty() {
        return Vec::new();
    }
    let remaining: BTreeSet<_> = new.values().flat_map(|unit| protections(unit)).collect();
    // Nothing is uncovered when the name itself is gone, or is left only in scopes that this one never met.
    let still_defined = |lost: &Protection| match &lost.what {
        What::Owner => new.values().any(|unit| {
            owners(unit).any(|(scope, ..)| scope == lost.scope)
                || unit.definitions.tools.iter().any(|tool| tool.scope == lost.scope)
        }),
        What::Settings => true,
        What::Tool(name) => {
            name.starts_with("mcp__")
                || lost.how == "override"
                || new
                    .values()
                    .flat_map(|unit| &unit.definitions.tools)
                    .any(|tool| tool.name == *name && (lost.how != "cover" || tool.scope < lost.scope))
        }
    };
    let loses = |unit: &LoadedFile| protections(unit).iter().any(|one| !remaining.contains(one) && still_defined(one));
    let held: Vec<_> = in_doubt.into_iter().filter(|(_, unit)| loses(unit)).map(|(path, _)| path.clone()).collect();
    held.iter().for_each(|path| revert(path, old, new));
    held
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum What {
    Tool(String),
    Owner,
    Settings,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Protection {
    what: What,
    scope: Scope,
    how: String,
}

fn protections(unit: &LoadedFile) -> Vec<Protection> {
    let mut found = Vec::new();
    for tool in unit.definitions.tools_and_placeholders() {
        let wraps = if tool.is_override { Some("override") } else { (tool.scope > Scope::Global).then_some("cover") };
        let restricted = tool.guard.restricted.iter().map(|permission| format!("restricted {permission}"));
        // An approval that always holds also gives what one with a `when` gives, but not the other way round.
        let approval = tool.guard.approval.iter().flat_map(|rule| {
            [Some("sometimes"), rule.when.is_none().then_some("always")]
                .into_iter()
                .flatten()
                .map(|when| format!("approval {:?} {when}", rule.by))
        });
        let hows = wraps.map(String::from).into_iter().chain(restricted).chain(approval);
        found.extend(hows.map(|how| Protection {
            what: What::Tool(tool.name.clone()),
            scope: tool.scope.clone(),
            how,
        }));
    }
    for (scope, _, restricted) in owners(unit) {
        found.extend(restricted.iter().map(|permission| Protection {
            what: What::Owner,
            scope: scope.clone(),
            how: permission.clone(),
        }));
    }
    if let Some(settings) = &unit.definitions.settings {
        let surfaces = Surface::BUILT_IN;
        let closed = surfaces.iter().filter(|surface| !settings.restricted_surfaces.contains(surface));
        let hows = closed.map(Surface::as_str).chain(settings.sandbox.then_some("sandbox"));
        found.extend(hows.map(|how| Protection { what: What::Settings, scope: Scope::Global, how: how.to_owned() }));
    }
    found
}
