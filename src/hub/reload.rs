//! Swapping a new version of the hub in, whole, when its files change.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Core, Hub, Snapshot, personal};
use crate::browser::Browser;
use crate::catalog::Catalog;
use crate::domain::{BrowserSettings, Caller, Connector, Dispatcher, Model, Scope, Settings, Tool};
use crate::error::{Error, Result};
use crate::load::watch::Watcher;
use crate::load::{DELETE_GRACE_PERIOD, Loaded, LoadedFile, Outcome};
use crate::process::{blocking, workers};

/// For changes that the system does not report, as on a network drive.
const LOOK_ANYWAY_EVERY: Duration = Duration::from_secs(1);

/// What is wrong with a hub that loads.
#[derive(Default)]
pub(crate) struct HubDiagnostics {
    /// These fail `check`, and are warnings elsewhere.
    pub faults: Vec<Error>,
    pub warnings: Vec<Error>,
    /// What waits for a variable. That may well be meant, so not every command says it.
    pub disabled: Vec<Error>,
}

impl Core {
    /// Like `reload`, it is called on a worker.
    pub(super) fn first_load(self: &Arc<Self>) -> Result<Outcome> {
        const TRIES: usize = 50;
        let restless = || Error::failed("the hub's files keep changing while they are read").hint("try again");
        (0..TRIES).find_map(|_| self.reload(false)).ok_or_else(restless)
    }

    /// Gives nothing if the files are in the middle of a change. It runs scripts, so it is called on a worker.
    fn reload(self: &Arc<Self>, unsettled: bool) -> Option<Outcome> {
        let mut loader = self.loader.lock();
        let mut outcome = loader.load(unsettled)?;
        let root = &loader.loaded.layout.root;
        if std::mem::replace(&mut *self.connectors.root.lock(), root.clone()) != *root {
            tracing::info!("the hub's folder is now {}", root.display());
            _ = self.store.share_with(root).inspect_err(|error| tracing::warn!("{error}"));
        }
        if !outcome.changed.is_empty() || loader.loaded.layout != self.live.load().catalog().layout {
            self.publish(&loader.loaded);
        }
        let mask = Hub(self.clone()).mask();
        outcome.errors = outcome.errors.into_iter().map(|error| mask.error(error)).collect();
        Some(outcome)
    }

    /// The caller holds the loader's lock, which keeps versions in order.
    pub(super) fn publish(self: &Arc<Self>, loaded: &Loaded) {
        let units: Vec<_> = loaded.units.values().cloned().collect();
        let natives = self.natives.lock().clone();
        let settings = units.iter().find_map(|unit| unit.definitions.settings.clone()).unwrap_or_default();
        let mut built_in = loaded.built_in.beside(&natives, &settings);
        let last = self.live.load_full();
        let connections = self.store.connections().unwrap_or_else(|_| last.connections.clone());
        // A connector in a file wins over a stored one of its name.
        let is_declared = |name: &str| {
            units
                .iter()
                .flat_map(|unit| &unit.definitions.connectors)
                .any(|other| other.name == name && !other.per_user)
        };
        let stored = connections.servers.iter().filter(|server| server.owner.is_none() && !is_declared(&server.name));
        built_in.connectors.extend(stored.map(|server| Arc::new(personal::connector_of(server, &settings))));
        built_in.tools.extend(settings.connect.map(|_| personal::connect_account(self)));
        built_in.tools.extend(self.browser_tools(&settings, &units));
        let definitions = units.iter().map(|unit| &unit.definitions).chain([&built_in, &natives]);
        let catalog = Catalog::new(definitions, loaded.environment.clone(), loaded.layout.clone());
        self.learn_secrets(&catalog);
        let mut snapshot = Snapshot::new(self, catalog, units);
        snapshot.connections = connections;
        let snapshot = Arc::new(snapshot);
        if self.is_long_lived.load(Ordering::Relaxed) && tokio::runtime::Handle::try_current().is_ok() {
            snapshot.start_connectors();
        }
        self.live.store(snapshot);
        // Built while the last version still holds their links, people's own connectors stay connected.
        let people: Vec<_> = last.personal.lock().keys().cloned().collect();
        for (person, surface) in
            people.iter().filter_map(|person| Some((person, settings.restricted_surfaces.first()?)))
        {
            Hub(self.clone()).snapshot_for(&Caller::new(person, surface.clone()));
        }
        self.changes.send_replace(());
    }

    fn browser_tools(&self, settings: &Settings, units: &[Arc<LoadedFile>]) -> Vec<Arc<Tool>> {
        let mut browser = self.browser.lock();
        let is_browser = |connector: &&Arc<Connector>| {
            connector.name == BrowserSettings::CONNECTOR && connector.placeholder.scope == Scope::Global
        };
        let connector = units.iter().flat_map(|unit| &unit.definitions.connectors).find(is_browser).map(Arc::as_ref);

        *browser = settings
            .browser
            .as_ref()
            .map(|settings| Browser::configure(browser.take(), settings, connector, &self.connectors, &self.store));
        let guard = connector.map(|connector| connector.placeholder.guard.clone()).unwrap_or_default();
        browser.iter().flat_map(|browser| browser.tools(&guard)).collect()
    }

    /// Comes before any call can be given the secrets.
    pub(super) fn learn_secrets(&self, catalog: &Catalog) {
        let values = catalog.secret_names().into_iter().flat_map(|name| catalog.environment.values_of(name));
        // A local server's key is often a word such as `none`, which must not be masked everywhere.
        let keys = Model::KEYS.iter().flat_map(|name| catalog.environment.values_of(name)).filter(|key| key.len() >= 8);
        values.chain(keys).for_each(|secret| self.secrets.add(&secret));
    }
}

impl Hub {
    /// Reloads on every save from now on, and keeps every connector up, until the hub is closed.
    pub fn watch(&self) {
        self.0.is_long_lived.store(true, Ordering::Relaxed);
        self.note_reload(&[], &[]);
        self.snapshot().start_connectors();
        let hub = self.clone();
        self.0.background.spawn(async move { hub.reload_on_changes().await });
    }

    pub(crate) fn diagnostics(&self) -> HubDiagnostics {
        let (snapshot, mask) = (self.snapshot(), self.mask());
        let remarks = || snapshot.files.iter().map(|unit| &unit.remarks);
        let faults =
            remarks().flat_map(|remarks| remarks.faults.clone()).chain(snapshot.catalog().dangling_references());
        let warnings = remarks().flat_map(|remarks| remarks.warnings.clone()).chain(snapshot.catalog().warnings());
        let masked = |remarks: Vec<Error>| remarks.into_iter().map(|remark| mask.error(remark)).collect();
        HubDiagnostics {
            faults: masked(faults.collect()),
            warnings: masked(warnings.collect()),
            disabled: masked(snapshot.catalog().disabled().into_iter().chain(self.browser_error()).collect()),
        }
    }

    /// What the browser needs that is not installed.
    pub(crate) fn browser_error(&self) -> Option<Error> {
        self.0.browser.lock().as_ref()?.missing()
    }

    /// The names inside functions that would fail when they are reached. It is called on a worker.
    pub(crate) fn unknown_names(&self) -> Vec<Error> {
        self.0.loader.lock().unknown_names()
    }

    async fn reload_on_changes(&self) {
        let mut watcher = Watcher::new(self.0.loader.lock().has_read());
        let (mut told, mut unsettled) = (Told { remarks: self.diagnostics().all(), ..Told::default() }, false);
        loop {
            let folders = self.0.loader.lock().folders.clone();
            let look_again = blocking(|| watcher.cover(&folders));
            let patience = if look_again {
                Duration::ZERO
            } else if unsettled {
                DELETE_GRACE_PERIOD
            } else {
                LOOK_ANYWAY_EVERY
            };
            let Some(changed) = self.0.shutdown.draining.run_until_cancelled(watcher.changed(patience)).await else {
                return;
            };
            let (stirred, core) = (changed || look_again, self.0.clone());
            // Only a quiet wait that follows an unsettled load settles the folder.
            unsettled = stirred || !unsettled;
            if let Ok(Some(outcome)) = workers::run(move || Ok(core.reload(unsettled))).await {
                blocking(|| self.tell(outcome, &mut told));
            }
        }
    }

    /// Logs what is new since the last load.
    fn tell(&self, Outcome { changed, errors, held }: Outcome, told: &mut Told) {
        const FILES_NAMED: usize = 5;
        if !changed.is_empty() || errors != told.errors {
            self.note_reload(&changed, &errors);
        }
        for error in errors.iter().filter(|error| !told.errors.contains(error)) {
            let file = error.location().map_or("a file", |location| &location.file);
            tracing::error!("{file} does not load, and its last good version, if any, stays live: {error}");
            self.snapshot().notify("reload_failed", format!("{file} does not load: {error}"), file);
        }
        let held = if errors.is_empty() { Vec::new() } else { held };
        for path in held.iter().filter(|path| !told.held.contains(path)) {
            tracing::warn!(
                "the change to {path} takes an override or a guard away, so it waits until every file loads"
            );
        }
        if errors.is_empty() && !told.errors.is_empty() {
            tracing::info!("every file loads again");
        }
        (told.errors, told.held) = (errors, held);
        if !changed.is_empty() {
            let more = changed
                .len()
                .checked_sub(FILES_NAMED + 1)
                .map(|more| format!(" and {} more", more + 1))
                .unwrap_or_default();
            tracing::info!("reloaded {}{more}", changed[..changed.len().min(FILES_NAMED)].join(", "));
            let remarks = self.diagnostics().all();
            remarks
                .iter()
                .filter(|remark| !told.remarks.contains(remark))
                .for_each(|remark| tracing::warn!("{remark}"));
            told.remarks = remarks;
        }
    }
}

impl HubDiagnostics {
    pub fn all(self) -> Vec<Error> {
        [self.faults, self.warnings, self.disabled].concat()
    }
}

#[derive(Default)]
struct Told {
    errors: Vec<Error>,
    held: Vec<String>,
    remarks: Vec<Error>,
}
