//! Works out which paths outside the hub's usual folders need the same protection as those inside.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::domain::Layout;
use crate::secrets::EncryptionKey;

/// `symlinks` are those among the hub's files, and `other_inputs` are any further paths that loading read.
pub fn resolve_layout<'a>(
    root: &Path,
    symlinks: &'a [PathBuf],
    other_inputs: impl Iterator<Item = &'a PathBuf>,
) -> Layout {
    let base = Layout { root: root.to_owned(), ..Layout::default() };
    let external_loaded_paths = external_loaded_paths(&base, symlinks.iter().chain(other_inputs));
    let external_secret_paths = external_secret_paths(&base, symlinks);
    Layout { external_loaded_paths, external_secret_paths, ..base }
}

/// Returns the real paths of `inputs`, and the targets of the protected paths that are symlinks.
fn external_loaded_paths<'a>(base: &Layout, inputs: impl Iterator<Item = &'a PathBuf>) -> BTreeSet<PathBuf> {
    let mut paths: BTreeSet<_> = inputs.filter_map(|path| base.resolve(path).ok()).collect();
    for path in base.protected_paths() {
        if let Ok(real_path) = base.resolve(&path)
            && real_path != path
        {
            paths.insert(real_path);
        }
    }
    paths
}

/// Returns the real paths of the secret files and folders that `base` does not already treat as secret.
fn external_secret_paths(base: &Layout, symlinks: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut paths: Vec<_> = base.secret_paths().collect();
    paths.push(base.root.join("restricted/.env"));
    paths.extend(symlinks.iter().filter(|symlink| base.is_secret(symlink)).cloned());
    paths.extend(EncryptionKey::file());
    paths.iter().filter_map(|path| base.resolve(path).ok()).filter(|real_path| !base.is_secret(real_path)).collect()
}
