//! Authorization of the paths that a script names. `ctx.files` and `ctx.sql` check every path here.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Ctx;
use crate::domain::{Layout, Uses};
use crate::error::{Context, Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum FileAccess {
    Read,
    Write,
}

impl FileAccess {
    /// Returns the field of `uses`, and of the hub's `files`, that lists the folders for this access.
    fn field_name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// Checks that the script may access `path`, and returns it with all symbolic links resolved.
pub fn authorize(ctx: &Ctx, path: &Path, access: FileAccess) -> Result<PathBuf> {
    let hub = &ctx.call.context.hub;
    let layout = hub.layout();
    let resolved = layout.resolve(path).context(|| format!("cannot follow {}", path.display()))?;
    if layout.is_secret(&resolved) {
        return Err(Error::denied(format!("{} may contain secrets, so no script can touch it", path.display())));
    }
    if access == FileAccess::Write && layout.is_protected(&resolved) {
        let message = format!("{} is loaded by the hub, so no script can write it", path.display());
        return Err(Error::denied(message));
    }
    if hub.is_test() && !resolved.starts_with(&layout.root) {
        return Err(Error::denied(format!("{} is outside the test's copy of the hub", path.display())));
    }

    let uses = &ctx.call.uses;
    let allowed_folders: Vec<_> = match access {
        FileAccess::Read => uses.readable(hub.settings()).collect(),
        FileAccess::Write => uses.writable(hub.settings()).collect(),
    };
    if allowed_folders.iter().any(|folder| layout.resolve(folder).is_ok_and(|folder| resolved.starts_with(folder))) {
        return Ok(resolved);
    }
    if access == FileAccess::Read
        && allowed_folders.iter().any(|folder| *folder == Path::new(Layout::SKILLS_FOLDER))
        && is_in_linked_skill(layout, path, &resolved)
    {
        return Ok(resolved);
    }
    if uses.hub_files {
        return Err(outside_hub_folders_error(path, access, &allowed_folders));
    }
    let folder_to_allow = if resolved.is_dir() { path } else { parent_or_dot(path) };
    Err(Uses::refusal(&ctx.call.file, access.field_name(), &folder_to_allow.to_string_lossy(), path.display()))
}

/// Installers keep a skill elsewhere, and make `skills/<name>` a symbolic link to it.
fn is_in_linked_skill(layout: &Layout, path: &Path, resolved: &Path) -> bool {
    let skills = layout.root.join(Layout::SKILLS_FOLDER);
    let path = layout.root.join(path);
    let Some(name) = path.strip_prefix(&skills).ok().and_then(|rest| rest.iter().next()) else { return false };
    let link = skills.join(name);
    link.is_symlink()
        && layout.resolve(&link).is_ok_and(|skill| resolved.starts_with(&skill) && skill.join("SKILL.md").is_file())
}

fn parent_or_dot(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// Returns the error for a script whose folders come from the hub's `files` setting.
fn outside_hub_folders_error(path: &Path, access: FileAccess, allowed_folders: &[&PathBuf]) -> Error {
    let field = access.field_name();
    let folders: BTreeSet<_> = allowed_folders.iter().map(|folder| folder.to_string_lossy()).collect();
    let folders = Vec::from_iter(folders).join(", ");
    Error::denied(format!("{} is outside the folders to {field}: {folders}", path.display()))
        .hint(format!("to allow it, add its folder to the hub's `files.{field}`"))
}
