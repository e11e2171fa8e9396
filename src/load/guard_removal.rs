//! Defers an edit that removes a guard or an override. The user may be moving it to another file, which does not load
//! yet or does not exist yet, and the definition must not be exposed in between.

use std::collections::BTreeSet;

use super::file_set::{self, FileSet};
use super::loaded_file::LoadedFile;
use crate::domain::{Connector, Scope, Surface, Tool};

/// Reverts the files in `new` whose change removes a protection, and returns their paths.
///
/// While the hub `has_errors`, this applies to edits and deletions. While the folder `is_unsettled`, it applies to
/// deletions.
pub fn defer_guard_removals(old: &FileSet, new: &mut FileSet, has_errors: bool, is_unsettled: bool) -> Vec<String> {
    let must_check = |path: &str, old_file: &LoadedFile| match new.get(path) {
        Some(new_file) => has_errors && new_file.version != old_file.version,
        None => has_errors || is_unsettled,
    };
    let candidates: Vec<_> = old.iter().filter(|(path, old_file)| must_check(path, old_file)).collect();
    if candidates.is_empty() {
        return Vec::new();
    }

    let remaining: BTreeSet<_> = new.values().flat_map(|file| protections(file)).collect();
    let mut deferred = Vec::new();
    for (path, old_file) in candidates {
        let exposes_something = |protection: &Protection| !remaining.contains(protection) && protection.is_needed(new);
        if protections(old_file).iter().any(exposes_something) {
            deferred.push(path.clone());
        }
    }
    for path in &deferred {
        file_set::revert(path, old, new);
    }
    deferred
}

/// Something in a file that limits what callers can do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Protection {
    Tool {
        name: String,
        scope: Scope,
        kind: ToolProtection,
    },
    /// An agent, a team or a flow requires a permission.
    RestrictedOwner {
        scope: Scope,
        permission: String,
    },
    /// The settings keep restricted definitions off this surface.
    ClosedSurface(String),
    Sandbox,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ToolProtection {
    Override,
    /// The tool is in a narrow scope, where it hides any tool of its name from a wider one.
    Shadow,
    Restricted {
        permission: String,
    },
    /// Any approval, with or without a `when`.
    Approval {
        by: Option<String>,
    },
    /// An approval without a `when`. It also counts as `Approval`, so dropping a `when` removes no protection.
    UnconditionalApproval {
        by: Option<String>,
    },
}

impl Protection {
    /// Whether `files` still have something to protect. Nothing is exposed if the name itself is gone, or remains only
    /// in scopes that this protection never applied to.
    fn is_needed(&self, files: &FileSet) -> bool {
        let mut tools = files.values().flat_map(|file| &file.definitions.tools);
        match self {
            Self::Tool { name, .. } if name.starts_with(Connector::PREFIX) => true,
            Self::Tool { kind: ToolProtection::Override, .. } => true,
            Self::Tool { name, scope, kind: ToolProtection::Shadow } => {
                tools.any(|tool| tool.name == *name && tool.scope < *scope)
            }
            Self::Tool { name, .. } => tools.any(|tool| tool.name == *name),
            Self::RestrictedOwner { scope, .. } => {
                let mut owners = files.values().flat_map(|file| file.scope_owners());
                owners.any(|owner| owner.scope == *scope) || tools.any(|tool| tool.scope == *scope)
            }
            Self::ClosedSurface(_) | Self::Sandbox => true,
        }
    }
}

fn protections(file: &LoadedFile) -> Vec<Protection> {
    let mut protections = Vec::new();
    for tool in file.definitions.tools_and_placeholders() {
        for kind in tool_protections(tool) {
            protections.push(Protection::Tool { name: tool.name.clone(), scope: tool.scope.clone(), kind });
        }
    }
    for owner in file.scope_owners() {
        for permission in owner.restricted {
            protections
                .push(Protection::RestrictedOwner { scope: owner.scope.clone(), permission: permission.clone() });
        }
    }
    if let Some(settings) = &file.definitions.settings {
        for surface in Surface::BUILT_IN {
            if !settings.restricted_surfaces.contains(&surface) {
                protections.push(Protection::ClosedSurface(surface.as_str().to_owned()));
            }
        }
        if settings.sandbox {
            protections.push(Protection::Sandbox);
        }
    }
    protections
}

fn tool_protections(tool: &Tool) -> Vec<ToolProtection> {
    let mut protections = Vec::new();
    if tool.is_override {
        protections.push(ToolProtection::Override);
    } else if tool.scope > Scope::Global {
        protections.push(ToolProtection::Shadow);
    }
    for permission in &tool.guard.restricted {
        protections.push(ToolProtection::Restricted { permission: permission.clone() });
    }
    if let Some(approval) = &tool.guard.approval {
        protections.push(ToolProtection::Approval { by: approval.by.clone() });
        if approval.when.is_none() {
            protections.push(ToolProtection::UnconditionalApproval { by: approval.by.clone() });
        }
    }
    protections
}
