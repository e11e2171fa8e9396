//! Pinning a run to the scripts that it started with, and loading those again when it is replayed.
//!
//! Each script is stored under its version, a hash of its content. A *manifest* lists those versions, one on a line. It
//! is stored under its hash too, and a run refers to its scripts by that hash.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::snapshot::Snapshot;
use super::{Hub, HubState};
use crate::catalog::Catalog;
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::flow::{PinnedScripts, PinnedVersion};
use crate::load::LoadedFile;
use crate::secrets::Mask;
use crate::store::{Run, Scripts};
use crate::value;

impl Scripts for Snapshot {
    fn manifest_hash(&self) -> &str {
        self.scripts_hash.get_or_init(|| value::digest([self.manifest()]))
    }

    fn contents(&self) -> BTreeMap<String, String> {
        self.scripts().flat_map(|file| file.pin()).chain([(self.manifest_hash().to_owned(), self.manifest())]).collect()
    }
}

impl Snapshot {
    pub(super) fn version_for(self: Arc<Self>, run: &Run) -> Result<PinnedVersion> {
        let missing_flow = || Error::failed(format!("the scripts have no flow \"{}\"", run.flow));
        let flow = self.catalog().flows.get(&run.flow).ok_or_else(missing_flow)?.clone();
        if let Some(reason) = &flow.disabled {
            return Err(reason.clone().about(format_args!("flow \"{}\" is disabled", run.flow)));
        }
        let refusal = self.gate().policy(&run.caller).check_scopes().err();
        Ok(PinnedVersion { hub: self, flow, refusal })
    }

    fn scripts(&self) -> impl Iterator<Item = &Arc<LoadedFile>> {
        self.files.iter().filter(|file| file.script.is_some())
    }

    fn manifest(&self) -> String {
        self.scripts().map(|file| &*file.version).collect::<Vec<_>>().join("\n")
    }
}

impl HubState {
    /// Returns the live hub with the scripts of the manifest that is stored under `hash`.
    fn pinned_snapshot(self: &Arc<Self>, hash: &str) -> Result<Arc<Snapshot>> {
        let live = self.live.load_full();
        if live.manifest_hash() == hash {
            return Ok(live);
        }
        if let Some(cached) = live.pinned_snapshots.lock().get(hash) {
            return Ok(cached.clone());
        }
        let manifest = self.store.load_pinned(hash)?;
        let scripts = self.load_pinned_scripts(&manifest, &live)?;
        let live_catalog = live.catalog();
        let unpinned = live_catalog.unpinned_tools();
        let definitions = scripts.iter().map(|file| &file.definitions).chain([&unpinned]);
        let catalog = Catalog::new(definitions, live_catalog.environment.clone(), live_catalog.layout.clone())
            .with_live_guards(live.base_gate.catalog.clone());
        self.register_secrets(&catalog);

        let snapshot = Arc::new(Snapshot::new(self, catalog, scripts));
        snapshot.scripts_hash.get_or_init(|| hash.to_owned());
        live.pinned_snapshots.lock().insert(hash.to_owned(), snapshot.clone());
        Ok(snapshot)
    }

    /// Loads the scripts of a manifest from the store, except for those that the live snapshot has unchanged.
    fn load_pinned_scripts(&self, manifest: &str, live: &Snapshot) -> Result<Vec<Arc<LoadedFile>>> {
        let live_scripts: HashMap<_, _> = live.scripts().map(|file| (&*file.version, file)).collect();
        let environment = &live.catalog().environment;
        let load_script = |version: &str| match live_scripts.get(version) {
            Some(file) => Ok(Arc::clone(file)),
            None => LoadedFile::unpin(version, |hash| self.store.load_pinned(hash), environment, &self.services),
        };
        manifest.lines().map(load_script).collect()
    }
}

impl PinnedScripts for Hub {
    fn open(&self, run: &Run) -> Result<PinnedVersion> {
        self.0.pinned_snapshot(&run.scripts)?.version_for(run)
    }

    fn mask(&self, caller: &Caller) -> Mask {
        self.mask_for(caller)
    }
}
