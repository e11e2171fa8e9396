//! The hub as one person sees it: with their accounts on `per_user` connectors, and the servers that they added.

use std::sync::Arc;

use super::Hub;
use super::snapshot::Snapshot;
use super::stored_servers::server_as_connector;
use crate::access::Permissions;
use crate::domain::{Audience, Caller, Connector, Dispatcher, Settings};
use crate::error::{Error, Result};
use crate::process::blocking;
use crate::store::StoredServer;

impl Hub {
    /// Returns the live snapshot, with the caller's personal connectors if it has any and is on a trusted surface.
    pub(crate) fn snapshot_for(&self, caller: &Caller) -> Arc<Snapshot> {
        let shared = self.snapshot();
        let person = caller.name();
        if !shared.has_connections_of(person) || !shared.permissions(caller).is_on_trusted_surface() {
            return shared;
        }
        let mut snapshots = shared.personal_snapshots.lock();
        snapshots.entry(person.to_owned()).or_insert_with(|| self.new_personal_snapshot(&shared, person)).clone()
    }

    fn new_personal_snapshot(&self, shared: &Snapshot, person: &str) -> Arc<Snapshot> {
        let mut catalog = shared.catalog().clone();
        catalog.set_connectors(shared.connectors_for_person(person));
        Arc::new(Snapshot::new(&self.0, catalog, shared.files.clone()))
    }

    /// Publishes a new snapshot if the stored servers or accounts have changed.
    pub(crate) fn refresh_connections(&self) -> Result<()> {
        if self.store().connections()? != self.snapshot().connections {
            blocking(|| self.0.publish(&self.0.loader.lock().loaded));
        }
        Ok(())
    }

    /// Returns the connector named `app`, if the caller may connect an account to it. It is a `per_user` connector, or
    /// a server that the caller added.
    pub(crate) fn personal_connector(&self, caller: &Caller, app: &str) -> Result<Connector> {
        let snapshot = self.snapshot_for(caller);
        let permissions = snapshot.permissions(caller);
        let connector = snapshot
            .personal_connectors()
            .find(|connector| connector.name.eq_ignore_ascii_case(app.trim()))
            .ok_or_else(|| unknown_app_error(&snapshot, &permissions, app))?;
        if connector.placeholder.source.location.file != Self::CONSOLE_SOURCE {
            permissions.require(&connector.permission())?;
        }
        if let Some(reason) = &connector.placeholder.disabled {
            return Err(reason.clone());
        }
        Ok(connector.for_person(caller.name(), 0))
    }

    /// Returns the path of a link by which the caller, and nobody else, can connect their account.
    pub(crate) fn connect_link(&self, caller: &Caller, app: &Connector) -> Result<String> {
        let lifetime = self.snapshot().settings().connect.unwrap_or(Settings::CONNECT_LINK_LIFETIME);
        let token = self.store().create_link(caller, caller.name(), Some(&app.name), lifetime)?;
        Ok(format!("/connect/{token}"))
    }
}

impl Snapshot {
    fn has_connections_of(&self, person: &str) -> bool {
        self.servers_added_by(person).next().is_some()
            || self.connections.accounts.iter().any(|(owner, ..)| owner == person)
    }

    fn servers_added_by(&self, person: &str) -> impl Iterator<Item = &StoredServer> {
        self.connections.servers.iter().filter(move |server| server.owner.as_deref() == Some(person))
    }

    fn personal_connectors(&self) -> impl Iterator<Item = &Arc<Connector>> {
        self.catalog().connectors.iter().filter(|connector| connector.placeholder.audience == Audience::Person)
    }

    /// Returns the hub's connectors, with the person's accounts on them, and then the servers that the person added.
    fn connectors_for_person(&self, person: &str) -> Vec<Arc<Connector>> {
        let catalog = self.catalog();
        let mut connectors: Vec<_> =
            catalog.connectors.iter().map(|connector| self.with_account_of(person, connector)).collect();
        for server in self.servers_added_by(person) {
            let name = &server.name;
            if catalog.connectors.iter().any(|connector| connector.name == *name) {
                tracing::warn!(
                    "{person}'s own server \"{name}\" is ignored, because the hub has a connector with that name"
                );
                continue;
            }
            let connected_at = self.connections.connected_since(person, name).unwrap_or_default();
            connectors.push(Arc::new(server_as_connector(server, &catalog.settings).for_person(person, connected_at)));
        }
        connectors
    }

    /// Returns the connector unchanged, unless it is `per_user` and the person has connected an account.
    fn with_account_of(&self, person: &str, connector: &Arc<Connector>) -> Arc<Connector> {
        match self.connections.connected_since(person, &connector.name) {
            Some(connected_at) if connector.per_user => {
                let mut personal = connector.for_person(person, connected_at);
                // Revoking the permission to connect takes the tools away too.
                Arc::make_mut(&mut personal.placeholder).guard.restricted.push(connector.permission());
                Arc::new(personal)
            }
            _ => connector.clone(),
        }
    }
}

/// The hint names only the apps that the caller has the permission for.
fn unknown_app_error(snapshot: &Snapshot, permissions: &Permissions, app: &str) -> Error {
    let permitted = snapshot.personal_connectors().filter(|connector| permissions.has(&connector.permission()));
    let names: Vec<_> = permitted.map(|connector| connector.name.as_str()).collect();
    let error = Error::denied(format!("there is no app \"{app:.60}\""));
    if names.is_empty() { error } else { error.hint(format!("there are: {}", names.join(", "))) }
}
