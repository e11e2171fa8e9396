//! Building a snapshot from the loaded files, and making it the live one.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::connect_account::connect_account_tool;
use super::snapshot::Snapshot;
use super::stored_servers::server_as_connector;
use super::{Hub, HubState};
use crate::browser::Browser;
use crate::catalog::Catalog;
use crate::domain::{BrowserSettings, Caller, Connector, Environment, Model, SMTP_URL_VARIABLE, Scope, Settings, Tool};
use crate::load::{DATABASE_URL_VARIABLE, LoadedFile, LoadedHub};
use crate::store::Connections;

/// A local server's key is often a word such as `none`, which must not be masked everywhere.
const MIN_MASKED_MODEL_KEY_LENGTH: usize = 8;

impl HubState {
    /// Replaces the live snapshot. The caller must have locked the loader, which keeps versions in order.
    pub(super) fn publish(self: &Arc<Self>, loaded: &LoadedHub) {
        let files: Vec<_> = loaded.files.values().cloned().collect();
        let native_tools = self.native_tools.lock().clone();
        let settings = loaded.settings();
        let mut built_in = loaded.built_in.definitions_for(&native_tools, &settings);
        built_in.settings = Some(settings.clone());
        self.store.set_lease_duration(settings.limits.lease.0);
        self.store.set_auth_settings(settings.auth.clone());
        let previous = self.live.load_full();
        let database_url = |environment: &Environment| environment.setting(DATABASE_URL_VARIABLE);
        if self.is_long_lived.load(Ordering::Relaxed)
            && database_url(&loaded.environment) != database_url(&previous.catalog().environment)
        {
            tracing::warn!("the change to {DATABASE_URL_VARIABLE} takes effect when the hub is started again");
        }
        let connections = self.store.connections().unwrap_or_else(|_| previous.connections.clone());

        built_in.connectors.extend(shared_stored_connectors(&connections, &files, &settings));
        if settings.connect.is_some() {
            built_in.tools.push(connect_account_tool(self));
        }
        built_in.tools.extend(self.configure_browser(&settings, &files));
        let definitions = files.iter().map(|file| &file.definitions).chain([&built_in, &native_tools]);
        let catalog = Catalog::new(definitions, loaded.environment.clone(), loaded.layout.clone());
        self.register_secrets(&catalog);

        let mut snapshot = Snapshot::new(self, catalog, files);
        snapshot.connections = connections;
        snapshot.load_diagnostics = loaded.diagnostics.clone();
        let snapshot = Arc::new(snapshot);
        if self.is_long_lived.load(Ordering::Relaxed) && tokio::runtime::Handle::try_current().is_ok() {
            snapshot.start_connectors();
        }
        self.live.store(snapshot);
        self.rebuild_personal_snapshots(&previous, &settings);
        self.changes.send_replace(());
    }

    /// This happens while the previous snapshot still has their supervisors, so personal connectors stay connected.
    fn rebuild_personal_snapshots(self: &Arc<Self>, previous: &Snapshot, settings: &Settings) {
        let people: Vec<_> = previous.personal_snapshots.lock().keys().cloned().collect();
        let Some(trusted_surface) = settings.restricted_surfaces.first() else { return };
        for person in &people {
            Hub(self.clone()).snapshot_for(&Caller::new(person, trusted_surface.clone()));
        }
    }

    /// Applies the browser's settings, and returns its tools. There are none if the browser is off.
    fn configure_browser(&self, settings: &Settings, files: &[Arc<LoadedFile>]) -> Vec<Arc<Tool>> {
        let mut browser = self.browser.lock();
        let Some(browser_settings) = &settings.browser else {
            *browser = None;
            return Vec::new();
        };
        let connector = declared_connectors(files).find(|connector| {
            connector.name == BrowserSettings::CONNECTOR && connector.placeholder.scope == Scope::Global
        });
        *browser = Some(Browser::configure(browser.take(), browser_settings, connector, &self.connectors, &self.store));
        let guard = connector.map(|connector| connector.placeholder.guard.clone()).unwrap_or_default();
        browser.iter().flat_map(|browser| browser.tools(&guard)).collect()
    }

    /// Adds the catalog's secrets to the mask. This must happen before any call can read them.
    pub(super) fn register_secrets(&self, catalog: &Catalog) {
        for url in catalog.environment.values_of(DATABASE_URL_VARIABLE) {
            self.secrets.add(&url);
        }
        if let Some(auth) = &catalog.settings.auth
            && let Ok(Some(secret)) = &auth.client_secret
        {
            self.secrets.add(secret);
        }
        for url in catalog.database_urls() {
            self.secrets.add_url(url);
        }
        if catalog.sends_email() {
            for url in catalog.environment.values_of(SMTP_URL_VARIABLE) {
                self.secrets.add_url(&url);
            }
        }
        for secret in catalog.secret_names().into_iter().flat_map(|name| catalog.environment.values_of(name)) {
            self.secrets.add(&secret);
        }
        for key in Model::API_KEY_VARIABLES.iter().flat_map(|name| catalog.environment.values_of(name)) {
            if key.len() >= MIN_MASKED_MODEL_KEY_LENGTH {
                self.secrets.add(&key);
            }
        }
    }
}

fn declared_connectors(files: &[Arc<LoadedFile>]) -> impl Iterator<Item = &Connector> {
    files.iter().flat_map(|file| &file.definitions.connectors).map(Arc::as_ref)
}

/// Returns the servers that were added in the console for everyone. A connector in a file wins over one of its name.
fn shared_stored_connectors(
    connections: &Connections,
    files: &[Arc<LoadedFile>],
    settings: &Settings,
) -> Vec<Arc<Connector>> {
    let is_declared = |name: &str| declared_connectors(files).any(|other| other.name == name && !other.per_user);
    let servers = connections.servers.iter().filter(|server| server.owner.is_none() && !is_declared(&server.name));
    servers.map(|server| Arc::new(server_as_connector(server, settings))).collect()
}
