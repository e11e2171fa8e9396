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

const MOST_OF_ONES_OWN: usize = 20;

/// Someone who is no admin sees those that they could use, and not why one of the hub's is down.
pub fn visible(user: &ConsoleUser) -> Vec<Value> {
    let (snapshot, connections) = (user.hub.snapshot_for(&user.caller), &user.hub.snapshot().connections);
    let permissions = user.permissions();
    snapshot.start_connectors();
    let describe = |connector: &std::sync::Arc<Connector>| {
        let (declared, mut shown) = (&connector.placeholder, snapshot.health(connector));
        let (is_personal, is_stored) =
            (declared.audience == Audience::Person, declared.source.location.file == Hub::CONSOLE);
        let may_connect = is_personal && user.hub.personal_connector(&user.caller, &connector.name).is_ok();
        let is_connected = is_personal && connections.since(user.caller.name(), &connector.name).is_some();
        let is_theirs =
            if is_personal { may_connect || is_connected || is_stored } else { declared.scope.includes(&user.caller) };
        if !permissions.is_admin() && !is_personal {
            shown["error"].take();
        }
        shown["own"] = json!({ "is_personal": is_personal, "is_stored": is_stored, "may_connect": may_connect, "is_connected": is_connected });
        permissions.may_see_connector(connector, is_theirs).then_some(shown)
    };
    snapshot.catalog().connectors.iter().filter_map(describe).collect()
}

pub async fn list(user: ConsoleUser) -> PageResult {
    let snapshot = user.hub.snapshot_for(&user.caller);
    let is_live = |server: &StoredServer| {
        let is_it = |one: &Connector| {
            one.placeholder.source.location.file == Hub::CONSOLE
                && (one.placeholder.audience == Audience::Person) == server.owner.is_some()
        };
        snapshot.catalog().connectors.iter().any(|one| one.name == server.name && is_it(one))
    };
    let permissions = user.permissions();
    let may_manage = |server: &&StoredServer| permissions.may_manage_server(server.owner.as_deref());
    let shared = user.hub.snapshot();
    let left_out = shared.connections.servers.iter().filter(may_manage).filter(|server| !is_live(server)).map(|server| {
        let own = json!({ "is_personal": server.owner.is_some(), "is_stored": true });
        json!({ "name": server.name, "state": "left out", "error": "The hub has a connector of this name.", "tools": [], "own": own })
    });
    user.render("connectors", json!({ "connectors": visible(&user).into_iter().chain(left_out).collect::<Value>() }))
}

pub async fn submit(PostedForm(user, form): PostedForm) -> PageResult {
    let (hub, by, name) = (&user.hub, &user.caller, form.get("name"));
    let owner = (form.get("for") != "hub").then_some(by.name());
    if owner.is_none() {
        user.require_admin("connector")?;
    }
    let switch = |enabled| hub.store().change_server(by, owner, name, enabled);
    let done = match form.get("action") {
        // A form may not lead to another site, so the page that it leads to goes on by itself.
        "connect" => {
            let link = hub.connect_link(by, &hub.personal_connector(by, name)?)?;
            let page = user.render(
                "message",
                json!({ "title": "One moment", "text": "You are being taken to the service.", "onward": link }),
            )?;
            return Ok(([(REFRESH, format!("0; url={link}"))], page).into_response());
        }
        "add" => add(&user, owner, &form).await.map(|()| "The server is added."),
        "enable" => switch(Some(true)).map(|()| "The server is on."),
        "disable" => switch(Some(false)).map(|()| "The server is off."),
        "delete" => switch(None)
            .and_then(|()| owner.map_or(Ok(()), |_| hub.store().forget_account(by, name)))
            .map(|()| "The server is deleted."),
        "disconnect" => hub.store().forget_account(by, name).map(|()| "Your account is disconnected."),
        _ => Err(Error::invalid("there is no such action")),
    };
    user.redirect_with_notice("/connectors", hub.refresh_connections().and(done).map(Value::from))
}

async fn add(user: &ConsoleUser, owner: Option<&str>, form: &FormFields) -> Result<()> {
    let (snapshot, name) = (user.hub.snapshot(), form.get("name"));
    if name != Connector::sanitize_name(name) {
        return Err(Error::invalid("a name is up to 40 of a-z, A-Z, 0-9, `-` and `_`"));
    }
    if snapshot.catalog().connectors.iter().any(|other| other.name == name) {
        return Err(Error::invalid(format!("the name \"{name}\" is taken")));
    }
    if owner.is_some()
        && snapshot.connections.servers.iter().filter(|server| server.owner.as_deref() == owner).count()
            >= MOST_OF_ONES_OWN
    {
        return Err(Error::invalid(format!("you have {MOST_OF_ONES_OWN} servers of your own, which is the most")));
    }
    let url = Url::parse(form.get("url"))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
    let url =
        url.ok_or_else(|| Error::invalid("the URL begins with http:// or https://, and has no password in it"))?;
    if owner.is_some() && !snapshot.settings().allow_private.allows(&url) {
        net::refuse_private(&url).await?;
    }
    let (transport, api_key) =
        (if form.get("transport") == "sse" { "sse" } else { "http" }.to_owned(), form.optional("api_key"));
    // A key is masked wherever it shows, so a common word as a key would blank that word for everyone.
    if api_key.as_ref().is_some_and(|key| key.len() < 8 || !key.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(Error::invalid("an API key is at least 8 characters, with no space"));
    }
    let server = StoredServer {
        owner: owner.map(String::from),
        name: name.to_owned(),
        url: url.into(),
        transport,
        api_key: Ok(api_key),
        enabled: true,
    };
    user.hub.store().add_server(&user.caller, server)
}
