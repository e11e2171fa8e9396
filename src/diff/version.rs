//! One of the two hubs that are compared.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::domain::Layout;
use crate::error::{Context, Error, Result};
use crate::hub::{Hub, check_load_errors};
use crate::load::LoadedFile;

pub(super) struct Version {
    pub root: PathBuf,
    pub catalog: Catalog,
    pub files: Vec<Arc<LoadedFile>>,
    /// Those that would stop the hub from starting.
    pub errors: Vec<Error>,
    /// Those of files that it would start without.
    pub optional_file_errors: Vec<Error>,
}

impl Version {
    pub async fn load(root: &Path) -> Result<Self> {
        let state = tempfile::tempdir().context(|| "no temporary folder")?;
        let (hub, errors) = Hub::load_without_variables(root, state.path()).await?;
        let (snapshot, optional_file_errors) = (hub.snapshot(), hub.diagnostics().file_errors);
        hub.close().await;
        let (catalog, files) = (snapshot.catalog().clone(), snapshot.files.clone());
        Ok(Self { root: root.to_owned(), catalog, files, errors, optional_file_errors })
    }

    pub fn check_loads(&self) -> Result<()> {
        check_load_errors(self.errors.clone())
    }

    /// Links the Python environment into another version's folder, since git does not have it.
    pub fn share_interpreter_with(&self, other_root: &Path) -> io::Result<()> {
        let configured = self.catalog.settings.python.interpreter.as_deref().unwrap_or_default();
        let configured_folder = configured.trim_start_matches("./").split_once('/').map(|(folder, _)| folder);
        for folder in [Layout::VENV_FOLDER].into_iter().chain(configured_folder) {
            let (original, link) = (self.root.join(folder), other_root.join(folder));
            if original.exists() && link.symlink_metadata().is_err() {
                std::os::unix::fs::symlink(original, link)?;
            }
        }
        Ok(())
    }
}
