//! MCP servers that were added in the console, as connectors.

use super::Hub;
use crate::domain::{
    Allowlist, Audience, Connector, DefinitionSource, Origin, Protocol, RemoteAccess, Scope, Settings, Tool, Transport,
};
use crate::error::{Error, Result};
use crate::store::StoredServer;

impl Hub {
    /// The source of a connector that was added in the console.
    pub(crate) const CONSOLE_SOURCE: &str = "(console)";
}

pub(super) fn server_as_connector(server: &StoredServer, settings: &Settings) -> Connector {
    let transport = transport_of(server, settings);
    let name = format!("{}{}", Connector::PREFIX, server.name);
    let origin = Origin::Connector { server: server.name.clone(), relayed: server.relay };
    let placeholder = Tool {
        audience: if server.owner.is_some() { Audience::Person } else { Audience::Anyone },
        disabled: transport.as_ref().err().cloned(),
        ..Tool::new(name, Scope::Global, DefinitionSource::built_in(Hub::CONSOLE_SOURCE), origin)
    };
    Connector {
        name: server.name.clone(),
        placeholder: placeholder.into(),
        transport: transport.ok(),
        api: None,
        only: None,
        excluded: Allowlist::default(),
        relay: Allowlist::new(server.relay.then(|| "*".to_owned())).unwrap_or_default(),
        relays_prompts: false,
        relays_resources: false,
        uses_prefix: true,
        secrets: server.api_key.iter().flatten().cloned().collect(),
        per_user: false,
    }
}

/// An error is the reason why the connector is disabled.
fn transport_of(server: &StoredServer, settings: &Settings) -> Result<Transport> {
    if !server.enabled {
        return Err(Error::denied("someone turned its connector off in the console"));
    }
    let url = url::Url::parse(&server.url).map_err(|_| Error::failed("its URL is not valid"))?;
    let auth_header = server.api_key.clone()?.map(|key| ("authorization".to_owned(), format!("Bearer {key}")));
    let protocol = if server.transport == "sse" { Protocol::Sse } else { Protocol::StreamableHttp };
    let public_only = server.owner.is_some() && !settings.allow_private.allows(&url);
    let access = RemoteAccess { public_only, ..RemoteAccess::default() };
    Ok(Transport::Remote { url, headers: auth_header.into_iter().collect(), protocol, access })
}
