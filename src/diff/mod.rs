//! The comparison behind `hubrun diff`: what changes in effect between a hub at a git ref and its files now.
//!
//! Both are loaded without any variable, so `${NAME}` is compared as it is written and no secret can be shown. Where
//! it cannot tell, it says that access widens.
//!
//! - [`Version`] is one of the two hubs. `checkout.rs` puts the older one in a temporary folder.
//! - `callers.rs` asks the gate's policy what each caller gets, and `chains.rs` compares one caller's tool.
//! - `declarations.rs` compares the rest field by field: settings, connectors, triggers, agents and teams.

mod callers;
mod chains;
mod change;
mod checkout;
mod declarations;
mod fields;
mod schemas;
mod uses;
mod version;

use std::collections::BTreeSet;
use std::path::Path;

pub use change::Change;

use crate::domain::Service;
use crate::error::{Context, Result};
use crate::process::blocking;
use change::{Finding, quote};
use checkout::Checkout;
use version::Version;

const ENV_FILES: [&str; 2] = [".env", "restricted/.env"];

/// Returns the changes, with those that widen access first. Fails if the hub does not load now.
pub async fn compare(root: &Path, git_ref: &str) -> Result<Vec<Change>> {
    let checkout = blocking(|| Checkout::new(root, git_ref))?;
    let after = Version::load(root).await?;
    after.check_loads()?;
    after.share_interpreter_with(&checkout.root).context(|| "cannot link the Python environment")?;
    let before = Version::load(&checkout.root).await?;

    let mut changes = callers::compare(&before, &after);
    changes.extend(declarations::compare(&before, &after));
    changes.extend(compare_broken_files(&before, &after, git_ref));
    changes.extend(compare_data_files(&before, &after));
    changes.sort_by(|a, b| (!a.widens, a.kind, &a.name, &a.detail).cmp(&(!b.widens, b.kind, &b.name, &b.detail)));
    changes.dedup();
    Ok(changes)
}

fn is_same_file(before: &Version, after: &Version, path: impl AsRef<Path>) -> bool {
    std::fs::read(before.root.join(&path)).ok() == std::fs::read(after.root.join(&path)).ok()
}

/// What a file would have declared is unknown, and may have been a guard.
fn compare_broken_files(before: &Version, after: &Version, git_ref: &str) -> Vec<Change> {
    let mut changes = Vec::new();
    for (version, when) in [(before, format!("at {}", quote(git_ref))), (after, "now".to_owned())] {
        for error in version.errors.iter().chain(&version.optional_file_errors) {
            let file = error.location().map_or("", |location| &location.file);
            let is_unchanged = version.errors.is_empty() && !file.is_empty() && is_same_file(before, after, file);
            if is_unchanged && std::ptr::eq(version, before) {
                continue;
            }
            let detail = format!("does not load {when}, so it cannot be compared: {}", quote(error.message()));
            changes.push(Finding { detail, widens: !is_unchanged }.about("file", file));
        }
    }
    changes
}

/// These files decide access without declaring anything.
fn compare_data_files(before: &Version, after: &Version) -> Vec<Change> {
    let is_in_git = |path: &&str| before.root.join(path).exists() || checkout::is_tracked(&after.root, path);
    let mut files: BTreeSet<_> =
        ENV_FILES.into_iter().filter(is_in_git).map(|path| (Path::new(path), "sets variables")).collect();
    if after.catalog.settings.messaging.contains_key(&Service::WhatsApp) {
        files.insert((Path::new(Service::ROSTER_FILE), "says whose each phone number is"));
    }
    let specs = after.catalog.connectors.iter().filter_map(|connector| connector.api.as_ref()?.spec_file());
    files.extend(specs.map(|path| (path, "says what each operation sends")));

    files.retain(|(path, _)| !is_same_file(before, after, path));
    let to_change = |(path, role): (&Path, &str)| {
        Finding::widens(format!("has changed, and it {role}")).about("file", &path.to_string_lossy())
    };
    files.into_iter().map(to_change).collect()
}
