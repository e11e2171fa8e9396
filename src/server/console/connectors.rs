//! `/connectors`: the state of the hub's servers, and of the user's own.

use std::sync::Arc;

use axum::extract::{Path, Query};

use super::form::FormFields;
use super::page::{ErrorPage, PageResult};
use super::user::ConsoleUser;
use crate::domain::{Audience, Connector, Origin};
use crate::hub::{Hub, Snapshot};
use crate::store::StoredServer;
use crate::value::{Value, json};

pub fn is_personal(connector: &Connector) -> bool {
    connector.placeholder.audience == Audience::Person
}

/// Whether it was added in the console, and not declared in a file.
fn is_stored(connector: &Connector) -> bool {
    connector.placeholder.source.location.file == Hub::CONSOLE_SOURCE
}

fn is_connected(user: &ConsoleUser, connector: &Connector) -> bool {
    is_personal(connector)
        && user.hub.snapshot().connections.connected_since(user.caller.name(), &connector.name).is_some()
}

fn may_connect(user: &ConsoleUser, connector: &Connector) -> bool {
    is_personal(connector) && user.hub.personal_connector(&user.caller, &connector.name).is_ok()
}

pub fn may_see(user: &ConsoleUser, connector: &Connector) -> bool {
    let is_offered = if is_personal(connector) {
        may_connect(user, connector) || is_stored(connector)
    } else {
        connector.placeholder.scope.includes(&user.caller)
    };
    // Someone who has lost the permission can still disconnect their account.
    is_connected(user, connector) || user.permissions().may_see_connector(connector, is_offered)
}

/// The connectors that the user may see, and their servers and accounts that are not in use.
pub fn visible(user: &ConsoleUser) -> Vec<Value> {
    let snapshot = user.hub.snapshot_for(&user.caller);
    snapshot.start_connectors();
    let connectors = snapshot.catalog().connectors.iter().filter(|connector| may_see(user, connector));
    connectors.map(|connector| view(user, &snapshot, connector)).chain(unused(user, &snapshot)).collect()
}

/// Only an admin sees why one of the hub's own is down.
fn view(user: &ConsoleUser, snapshot: &Snapshot, connector: &Arc<Connector>) -> Value {
    let supervisor = snapshot.supervisor_of(connector);
    if let Some(supervisor) = supervisor {
        supervisor.check_in_background();
    }
    let (is_admin, is_personal) = (user.permissions().is_admin(), is_personal(connector));
    let mut view = snapshot.connector_health(connector);
    if view["state"] == "personal" {
        view["state"] = "not connected".into();
    }
    let error =
        supervisor.map_or_else(|| connector.placeholder.disabled.clone(), |supervisor| supervisor.status().last_error);
    view["error"] =
        json!(error.filter(|_| (is_admin || is_personal) && view["state"] != "up").map(|error| user.explain(&error)));
    view["source"] = json!((!is_stored(connector)).then(|| connector.placeholder.source.location.to_string()));
    view["for"] = if is_personal { "me" } else { "hub" }.into();
    view["is_stored"] = is_stored(connector).into();
    view["may_manage"] = (is_stored(connector) && (is_personal || is_admin)).into();
    view["may_connect"] = may_connect(user, connector).into();
    view["is_connected"] = is_connected(user, connector).into();
    view["may_check"] = supervisor.is_some().into();
    if is_admin && connector.per_user {
        view["accounts"] =
            user.hub.snapshot().connections.accounts.iter().filter(|(_, app, _)| *app == connector.name).count().into();
    }
    view
}

/// The stored servers whose name another connector has, and the accounts whose connector is gone.
fn unused(user: &ConsoleUser, snapshot: &Snapshot) -> Vec<Value> {
    let shared = user.hub.snapshot();
    let connectors = &snapshot.catalog().connectors;
    let left_out = |name: &str, owner: &str, reason: &str| json!({ "name": name, "for": owner, "state": "left out", "error": { "text": reason }, "tools": [] });
    let mut views = Vec::new();
    for server in &shared.connections.servers {
        let is_in_use = connectors.iter().any(|connector| {
            connector.name == server.name && is_stored(connector) && is_personal(connector) == server.owner.is_some()
        });
        if !is_in_use && user.permissions().may_manage_server(server.owner.as_deref()) {
            let owner = if server.owner.is_some() { "me" } else { "hub" };
            let mut view = left_out(&server.name, owner, "The hub has a connector of this name. Calls go to that one.");
            view["is_stored"] = true.into();
            view["may_manage"] = true.into();
            views.push(view);
        }
    }
    for (_, app, _) in shared.connections.accounts.iter().filter(|(owner, ..)| owner == user.caller.name()) {
        let is_listed = connectors.iter().any(|connector| connector.name == *app && is_personal(connector));
        if !is_listed && views.iter().all(|view| view["name"] != *app) {
            let mut view = left_out(app, "me", "The hub no longer has this connector.");
            view["is_connected"] = true.into();
            views.push(view);
        }
    }
    views
}

pub async fn list(user: ConsoleUser) -> PageResult {
    user.render("connectors", json!({ "connectors": visible(&user) }))
}

pub fn stored_server(user: &ConsoleUser, owner: Option<&str>, name: &str) -> Option<StoredServer> {
    let is_wanted = |server: &&StoredServer| server.owner.as_deref() == owner && server.name == name;
    user.hub.snapshot().connections.servers.iter().find(is_wanted).cloned()
}

pub async fn show(user: ConsoleUser, Path(name): Path<String>, Query(query): Query<FormFields>) -> PageResult {
    let is_wanted =
        |view: &Value| view["name"] == name && query.optional("for").is_none_or(|owner| view["for"] == owner);
    let view = visible(&user).into_iter().find(is_wanted).ok_or_else(|| ErrorPage::no_such("connector", &name))?;
    let owner = (view["for"] == "me").then(|| user.caller.name());
    let server = stored_server(&user, owner, &name).filter(|_| view["may_manage"] == true).map(|server| {
        json!({ "url": server.url, "transport": server.transport, "relay": server.relay, "has_key": server.api_key != Ok(None) })
    });
    let mut tools = user.hub.snapshot_for(&user.caller).list(&user.caller);
    tools.retain(|tool| {
        view["state"] != "left out" && matches!(&tool.origin, Origin::Connector { server, .. } if *server == name)
    });
    let tools: Value = tools.iter().map(|tool| json!({ "name": tool.name, "description": tool.description })).collect();
    user.render("connector", json!({ "one": view, "server": server, "tools": tools }))
}
