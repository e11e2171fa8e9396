//! A hub that is set up for one test of `hubrun test`.

use std::path::Path;
use std::sync::Arc;

use super::{Hub, check_load_errors};
use crate::domain::{Fakes, Variables};
use crate::error::Result;
use crate::process::workers;
use crate::script::Script;
use crate::secrets::EncryptionKey;
use crate::store::Store;

impl Hub {
    /// Opens a hub in `copy`, which must be a temporary copy of the hub's folder.
    pub(crate) async fn open_for_test(copy: &Path, fakes: Arc<Fakes>) -> Result<Self> {
        let (hub, errors) =
            Self::load_with(copy, Store::with_key(copy, EncryptionKey::temporary()), Some(fakes), Default::default())
                .await?;
        check_load_errors(errors)?;
        hub.store().prepare()?;
        // Embeddings are off, because their model would have to be downloaded.
        hub.reload_for_test([("HUBRUN_EMBEDDINGS".into(), "off".into())].into()).await?;
        Ok(hub)
    }

    /// Sets `variables`, and reloads the files and the faked connectors.
    pub(crate) async fn reload_for_test(&self, variables: Variables) -> Result<()> {
        let state = self.0.clone();
        Arc::make_mut(&mut state.loader.lock().test_variables).extend(variables);
        workers::run(move || {
            check_load_errors(state.first_load()?.errors)?;
            state.publish(&state.loader.lock().loaded);
            Ok(())
        })
        .await
    }

    /// Loads a test file. Call this on a worker.
    pub(crate) fn test_script(&self, path: &str) -> Result<Arc<Script>> {
        self.0.loader.lock().compile_script(path)
    }
}
