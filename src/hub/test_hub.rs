//! A hub that is set up for one of its own tests.

use std::path::Path;
use std::sync::Arc;

use super::{Hub, refuse_mistakes};
use crate::domain::{Fakes, Variables};
use crate::error::Result;
use crate::process::workers;
use crate::script::Script;
use crate::store::Store;

impl Hub {
    /// `copy` is a throwaway copy of a hub's folder.
    pub(crate) async fn open_for_test(copy: &Path, fakes: Arc<Fakes>) -> Result<Self> {
        let (hub, errors) = Self::load_with(copy, Store::temporary(copy), Some(fakes)).await?;
        refuse_mistakes(errors)?;
        hub.store().prepare()?;
        // The embedding model would have to be fetched.
        hub.reload_for_test([("HUBRUN_EMBEDDINGS".into(), "off".into())].into()).await.map(|()| hub)
    }

    /// Takes in the files and the faked connectors as they are now, and sets `variables`.
    pub(crate) async fn reload_for_test(&self, variables: Variables) -> Result<()> {
        let core = self.0.clone();
        Arc::make_mut(&mut core.loader.lock().forced).extend(variables);
        workers::run(move || {
            refuse_mistakes(core.first_load()?.errors)?;
            core.publish(&core.loader.lock().loaded);
            Ok(())
        })
        .await
    }

    /// It is called on a worker.
    pub(crate) fn test_script(&self, path: &str) -> Result<Arc<Script>> {
        self.0.loader.lock().script(path)
    }
}
