//! The hub as one person has it: with their accounts on `per_user` connectors, and the servers that they added.

use std::sync::{Arc, Weak};

use async_trait::async_trait;

use super::{Core, Hub, Snapshot};
use crate::domain::{
    Allowlist, Audience, Call, Caller, Connector, Dispatcher, Handler, HandlerEffect, Impact, Origin, Output, Protocol,
    RemoteAccess, Scope, Settings, Source, Tool, Transport,
};
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::store::StoredServer;
use crate::value::{Value, json};

pub(super) fn connector_of(server: &StoredServer, settings: &Settings) -> Connector {
    let transport = || {
        let url = url::Url::parse(&server.url).map_err(|_| Error::failed("its URL is wrong"))?;
        let key = server.api_key.clone()?.map(|key| ("authorization".to_owned(), format!("Bearer {key}")));
        let protocol = if server.transport == "sse" { Protocol::Sse } else { Protocol::StreamableHttp };
        let access = RemoteAccess {
            public_only: server.owner.is_some() && !settings.allow_private.allows(&url),
            ..RemoteAccess::default()
        };
        Ok(Transport::Remote { url, headers: key.into_iter().collect(), protocol, access })
    };
    let transport = if server.enabled { transport() } else { Err(Error::denied("it is switched off in the console")) };
    let origin = Origin::Connector { server: server.name.clone(), relayed: false };
    let placeholder = Tool {
        audience: if server.owner.is_some() { Audience::Person } else { Audience::Anyone },
        disabled: transport.as_ref().err().cloned(),
        ..Tool::new(
            format!("{}{}", Connector::PREFIX, server.name),
            Scope::Global,
            Source::built_in(Hub::CONSOLE),
            origin,
        )
    };
    let secrets = server.api_key.iter().flatten().cloned().collect();
    Connector {
        name: server.name.clone(),
        placeholder: placeholder.into(),
        transport: transport.ok(),
        only: None,
        relay: Allowlist::default(),
        secrets,
        per_user: false,
    }
}

impl Hub {
    /// The source of a connector that was added in the console.
    pub(crate) const CONSOLE: &str = "(console)";

    /// The live version, with the caller's own connectors if it has any.
    pub(crate) fn snapshot_for(&self, caller: &Caller) -> Arc<Snapshot> {
        let (shared, person) = (self.snapshot(), caller.name());
        let connections = &shared.connections;
        let servers = || connections.servers.iter().filter(|server| server.owner.as_deref() == Some(person));
        let has_any = servers().next().is_some() || connections.accounts.iter().any(|(own, ..)| own == person);
        if !has_any || !shared.permissions(caller).is_on_trusted_surface() {
            return shared;
        }
        let personal = || {
            let mut catalog = shared.catalog().clone();
            let declared =
                catalog.connectors.iter().map(|connector| match connections.since(person, &connector.name) {
                    Some(since) if connector.per_user => {
                        // Revoking the permission to connect takes the tools away too.
                        let mut own = connector.for_person(person, since);
                        Arc::make_mut(&mut own.placeholder).guard.restricted.push(connector.permission());
                        Arc::new(own)
                    }
                    _ => connector.clone(),
                });
            let is_free = |server: &&StoredServer| catalog.connectors.iter().all(|other| other.name != server.name);
            servers().filter(|server| !is_free(server)).for_each(|server| {
                tracing::warn!(
                    "{person}'s own server \"{}\" is left out, since the hub has one of that name",
                    server.name
                );
            });
            let added = servers().filter(is_free).map(|server| {
                let since = connections.since(person, &server.name).unwrap_or_default();
                Arc::new(connector_of(server, &catalog.settings).for_person(person, since))
            });
            catalog.set_connectors(declared.chain(added).collect());
            Arc::new(Snapshot::new(&self.0, catalog, shared.files.clone()))
        };
        shared.personal.lock().entry(person.to_owned()).or_insert_with(personal).clone()
    }

    /// Makes a change to stored servers or accounts take effect.
    pub(crate) fn refresh_connections(&self) -> Result<()> {
        if self.store().connections()? != self.snapshot().connections {
            crate::process::blocking(|| self.0.publish(&self.0.loader.lock().loaded));
        }
        Ok(())
    }

    /// What the caller may connect an account to: a `per_user` connector, or a server of their own.
    pub(crate) fn personal_connector(&self, caller: &Caller, app: &str) -> Result<Connector> {
        let snapshot = self.snapshot_for(caller);
        let apps = || {
            snapshot.catalog().connectors.iter().filter(|connector| connector.placeholder.audience == Audience::Person)
        };
        let permissions = snapshot.permissions(caller);
        let unknown = || {
            let names: Vec<_> =
                apps().filter(|other| permissions.has(&other.permission())).map(|other| other.name.as_str()).collect();
            Error::denied(format!("there is no app \"{app:.60}\""))
                .with_hints((!names.is_empty()).then(|| format!("there are: {}", names.join(", "))))
        };
        let connector = apps().find(|connector| connector.name.eq_ignore_ascii_case(app.trim())).ok_or_else(unknown)?;
        if connector.placeholder.source.location.file != Self::CONSOLE {
            permissions.require(&connector.permission())?;
        }
        connector.placeholder.disabled.clone().map_or_else(|| Ok(connector.for_person(caller.name(), 0)), Err)
    }

    /// The path of a link by which the caller, and nobody else, can connect their account.
    pub(crate) fn connect_link(&self, caller: &Caller, app: &Connector) -> Result<String> {
        let lasts = self.snapshot().settings().connect.unwrap_or(Settings::CONNECT_LINK_LIFETIME);
        Ok(format!("/connect/{}", self.store().create_link(caller, caller.name(), Some(&app.name), lasts)?))
    }
}

pub(super) fn connect_account(core: &Arc<Core>) -> Arc<Tool> {
    let app = json!({ "type": "string", "description": "The service's name" });
    Arc::new(Tool {
        description: Some(
            "Get a link by which the person connects their own account to a service. Give them the link as it is."
                .into(),
        ),
        params: Some(Schema::new(
            json!({ "type": "object", "properties": { "app": app }, "required": ["app"], "additionalProperties": false }),
        )),
        audience: Audience::PersonsAgent,
        handler: Some(Arc::new(ConnectAccount(Arc::downgrade(core)))),
        ..Tool::new("connect_account".into(), Scope::BuiltIn, Source::built_in("(built-in)"), Origin::BuiltIn)
    })
}

struct ConnectAccount(Weak<Core>);

#[async_trait]
impl Handler for ConnectAccount {
    /// A link changes nothing until the person opens it.
    fn effect(&self, _: &Call) -> HandlerEffect {
        HandlerEffect::Local(Impact::ReadOnly)
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let (hub, caller) =
            (self.0.upgrade().map(Hub).ok_or_else(|| Error::failed("the hub is closed"))?, &call.context.caller);
        let app = hub.personal_connector(caller, args["app"].as_str().unwrap_or_default())?;
        Ok(Value::from(match hub.store().connections()?.since(caller.name(), &app.name) {
            Some(_) => format!("{} is already connected.", app.name),
            None => format!(
                "To connect {}, open {}{}",
                app.name,
                hub.store().console_url(),
                hub.connect_link(caller, &app)?
            ),
        })
        .into())
    }
}
