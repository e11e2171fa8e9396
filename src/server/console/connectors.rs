//! `/connectors`: the hub's servers, and the user's own.

use axum::http::header::REFRESH;
use axum::response::IntoResponse;
use url::Url;

use super::page::PageResult;
use super::user::{ConsoleUser, FormFields, PostedForm};
use crate::domain::{Audience, Connector, Dispatcher};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::net;
use crate::store::StoredServer;
use crate::value::{Value, json};

const MAX_PERSONAL_SERVERS: usize = 20;
/// A key is masked wherever it appears, so a short word as a key would hide that word from everyone.
const MIN_API_KEY_LENGTH: usize = 8;

fn is_personal(connector: &Connector) -> bool {
    connector.placeholder.audience == Audience::Person
}

/// Whether it was added in the console, and not declared in a file.
fn is_stored(connector: &Connector) -> bool {
    connector.placeholder.source.location.file == Hub::CONSOLE_SOURCE
}

/// The connectors that the user may see. Only an admin sees why one of the hub's own is down.
pub fn visible(user: &ConsoleUser) -> Vec<Value> {
    let snapshot = user.hub.snapshot_for(&user.caller);
    let connections = &user.hub.snapshot().connections;
    let permissions = user.permissions();
    snapshot.start_connectors();
    let mut views = Vec::new();
    for connector in &snapshot.catalog().connectors {
        let is_personal = is_personal(connector);
        let is_stored = is_stored(connector);
        let may_connect = is_personal && user.hub.personal_connector(&user.caller, &connector.name).is_ok();
        let is_connected = is_personal && connections.connected_since(user.caller.name(), &connector.name).is_some();
        let is_usable = if is_personal {
            may_connect || is_connected || is_stored
        } else {
            connector.placeholder.scope.includes(&user.caller)
        };
        if !permissions.may_see_connector(connector, is_usable) {
            continue;
        }
        let mut view = snapshot.connector_health(connector);
        if !permissions.is_admin() && !is_personal {
            view["error"] = Value::Null;
        }
        view["own"] = json!({
            "is_personal": is_personal,
            "is_stored": is_stored,
            "may_connect": may_connect,
            "is_connected": is_connected,
        });
        views.push(view);
    }
    views
}

/// The stored servers that are not in use, because one of the hub's files declares a connector of the same name.
fn shadowed(user: &ConsoleUser) -> Vec<Value> {
    let snapshot = user.hub.snapshot_for(&user.caller);
    let permissions = user.permissions();
    let mut views = Vec::new();
    for server in &user.hub.snapshot().connections.servers {
        let is_in_use = snapshot.catalog().connectors.iter().any(|connector| {
            connector.name == server.name && is_stored(connector) && is_personal(connector) == server.owner.is_some()
        });
        if !is_in_use && permissions.may_manage_server(server.owner.as_deref()) {
            views.push(json!({
                "name": server.name,
                "state": "left out",
                "error": "The hub has a connector of this name.",
                "tools": [],
                "own": { "is_personal": server.owner.is_some(), "is_stored": true },
            }));
        }
    }
    views
}

pub async fn list(user: ConsoleUser) -> PageResult {
    let connectors = [visible(&user), shadowed(&user)].concat();
    user.render("connectors", json!({ "connectors": connectors }))
}

pub async fn submit(PostedForm(user, form): PostedForm) -> PageResult {
    let owner = if form.get("for") == "hub" { None } else { Some(user.caller.name()) };
    if owner.is_none() {
        user.require_admin("connector")?;
    }
    if form.get("action") == "connect" {
        return start_connecting(&user, form.get("name"));
    }
    let outcome = apply_change(&user, owner, &form).await;
    let refreshed = user.hub.refresh_connections();
    user.redirect_with_notice("/connectors", refreshed.and(outcome).map(Value::from))
}

/// A form's redirects may not leave the console, so this shows a page that refreshes to the link.
fn start_connecting(user: &ConsoleUser, name: &str) -> PageResult {
    let connector = user.hub.personal_connector(&user.caller, name)?;
    let link = user.hub.connect_link(&user.caller, &connector)?;
    let values = json!({ "title": "One moment", "text": "You are being taken to the service.", "onward": link });
    let page = user.render("message", values)?;
    Ok(([(REFRESH, format!("0; url={link}"))], page).into_response())
}

/// Returns the notice to show.
async fn apply_change(user: &ConsoleUser, owner: Option<&str>, form: &FormFields) -> Result<&'static str> {
    let store = user.hub.store();
    let caller = &user.caller;
    let name = form.get("name");
    match form.get("action") {
        "add" => add_server(user, owner, form).await.map(|()| "The server is added."),
        "enable" => store.change_server(caller, owner, name, Some(true)).map(|()| "The server is on."),
        "disable" => store.change_server(caller, owner, name, Some(false)).map(|()| "The server is off."),
        "delete" => {
            store.change_server(caller, owner, name, None)?;
            if owner.is_some() {
                store.forget_account(caller, name)?;
            }
            Ok("The server is deleted.")
        }
        "disconnect" => store.forget_account(caller, name).map(|()| "Your account is disconnected."),
        _ => Err(Error::invalid("there is no such action")),
    }
}

async fn add_server(user: &ConsoleUser, owner: Option<&str>, form: &FormFields) -> Result<()> {
    let snapshot = user.hub.snapshot();
    let name = form.get("name");
    if name != Connector::sanitize_name(name) {
        return Err(Error::invalid("a name can have up to 40 characters from a-z, A-Z, 0-9, `-` and `_`"));
    }
    if snapshot.catalog().connectors.iter().any(|other| other.name == name) {
        return Err(Error::invalid(format!("the name \"{name}\" is taken")));
    }
    let owned = snapshot.connections.servers.iter().filter(|server| server.owner.as_deref() == owner).count();
    if owner.is_some() && owned >= MAX_PERSONAL_SERVERS {
        return Err(Error::invalid(format!("you have {MAX_PERSONAL_SERVERS} servers of your own, which is the limit")));
    }
    let url = match Url::parse(form.get("url")) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && url.password().is_none() => url,
        _ => {
            return Err(Error::invalid("the URL must begin with http:// or https://, and must not contain a password"));
        }
    };
    if owner.is_some() && !snapshot.settings().allow_private.allows(&url) {
        net::refuse_private(&url).await?;
    }
    let api_key = form.optional("api_key");
    if let Some(key) = &api_key
        && (key.len() < MIN_API_KEY_LENGTH || !key.bytes().all(|byte| byte.is_ascii_graphic()))
    {
        return Err(Error::invalid("an API key must have at least 8 characters, and no spaces"));
    }
    let server = StoredServer {
        owner: owner.map(String::from),
        name: name.to_owned(),
        url: url.into(),
        transport: if form.get("transport") == "sse" { "sse" } else { "http" }.to_owned(),
        api_key: Ok(api_key),
        enabled: true,
    };
    user.hub.store().add_server(&user.caller, server)
}
