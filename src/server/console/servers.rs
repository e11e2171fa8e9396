//! Adding, changing and checking servers, and connecting accounts.

use axum::http::header::REFRESH;
use axum::response::IntoResponse;
use url::Url;

use super::connectors::{is_personal, may_see, stored_server};
use super::form::{FormError, FormFields, PostedForm};
use super::page::PageResult;
use super::user::ConsoleUser;
use crate::domain::Connector;
use crate::error::{Error, Result};
use crate::net;
use crate::store::StoredServer;
use crate::value::{Value, json};

const MAX_PERSONAL_SERVERS: usize = 20;
/// A key is masked wherever it appears, so a short word as a key would hide that word from everyone.
const MIN_API_KEY_LENGTH: usize = 8;

pub async fn submit(PostedForm(user, form): PostedForm) -> PageResult {
    let owner = if form.get("for") == "hub" { None } else { Some(user.caller.name()) };
    let action = form.get("action");
    if owner.is_none() && action != "check" {
        user.require_admin("connector")?;
    }
    if action == "connect" {
        return start_connecting(&user, form.get("name"));
    }
    let outcome = apply_change(&user, owner, &form).await;
    user.hub.refresh_connections()?;
    let is_gone = matches!(action, "delete" | "disconnect") && outcome.is_ok();
    let path = if is_gone { "/connectors" } else { user.previous_page("/connectors") };
    user.redirect_with_notice(path, &form, outcome.map(Value::from))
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
async fn apply_change(user: &ConsoleUser, owner: Option<&str>, form: &FormFields) -> Result<&'static str, FormError> {
    let (store, caller, name) = (user.hub.store(), &user.caller, form.get("name"));
    Ok(match form.get("action") {
        "add" => {
            check_new_name(user, owner, name)?;
            store.add_server(caller, &read_server(user, owner, form).await?).map(|()| "The server is added.")?
        }
        "edit" => edit_server(user, owner, form).await.map(|()| "The server is saved.")?,
        "check" => check(user, owner, name).await.map(|()| "The server answers.")?,
        "enable" => store.change_server(caller, owner, name, Some(true)).map(|()| "The server is on.")?,
        "disable" => store.change_server(caller, owner, name, Some(false)).map(|()| "The server is off.")?,
        "delete" => {
            store.change_server(caller, owner, name, None)?;
            if owner.is_some() {
                store.forget_account(caller, name)?;
            }
            "The server is deleted."
        }
        "disconnect" => store.forget_account(caller, name).map(|()| "Your account is disconnected.")?,
        _ => return Err(Error::invalid("there is no such action").into()),
    })
}

async fn check(user: &ConsoleUser, owner: Option<&str>, name: &str) -> Result<()> {
    let snapshot = user.hub.snapshot_for(&user.caller);
    let is_wanted = |connector: &Connector| {
        connector.name == name && is_personal(connector) == owner.is_some() && may_see(user, connector)
    };
    let connector = snapshot.catalog().connectors.iter().find(|connector| is_wanted(connector));
    let supervisor = connector.and_then(|connector| snapshot.supervisor_of(connector));
    let result = supervisor.ok_or_else(|| Error::invalid("there is no such server to check"))?.check().await;
    let may_know_why = owner.is_some() || user.permissions().is_admin();
    result.map_err(|error| {
        if may_know_why { error.about("the check failed") } else { Error::failed("the server does not answer") }
    })
}

fn check_new_name(user: &ConsoleUser, owner: Option<&str>, name: &str) -> Result<(), FormError> {
    let snapshot = user.hub.snapshot();
    let servers = &snapshot.connections.servers;
    if name.is_empty() || name != Connector::sanitize_name(name) {
        return Err(FormError::new("name", "a name can have up to 40 characters from a-z, A-Z, 0-9, `-` and `_`"));
    }
    if snapshot.catalog().connectors.iter().any(|other| other.name == name)
        || stored_server(user, owner, name).is_some()
    {
        return Err(FormError::new("name", format!("the name \"{name}\" is taken")));
    }
    if owner.is_none() && servers.iter().any(|server| server.name == name) {
        return Err(FormError::new(
            "name",
            format!("someone has their own server named \"{name}\", whose calls this would take over"),
        ));
    }
    if owner.is_some()
        && servers.iter().filter(|server| server.owner.as_deref() == owner).count() >= MAX_PERSONAL_SERVERS
    {
        return Err(
            Error::invalid(format!("you have {MAX_PERSONAL_SERVERS} servers of your own, which is the limit")).into()
        );
    }
    Ok(())
}

async fn read_server(user: &ConsoleUser, owner: Option<&str>, form: &FormFields) -> Result<StoredServer, FormError> {
    let url = Url::parse(form.get("url"))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
    let url = url.ok_or_else(|| {
        FormError::new("url", "the URL must begin with http:// or https://, and must not contain a password")
    })?;
    if owner.is_some() && !user.hub.snapshot().catalog().settings.allow_private.allows(&url) {
        net::refuse_private(&url).await.map_err(|error| FormError::of("url", error))?;
    }
    let api_key = form.optional("api_key");
    if api_key
        .as_ref()
        .is_some_and(|key| key.len() < MIN_API_KEY_LENGTH || !key.bytes().all(|byte| byte.is_ascii_graphic()))
    {
        return Err(FormError::new("api_key", "an API key must have at least 8 characters, and no spaces"));
    }
    Ok(StoredServer {
        owner: owner.map(String::from),
        name: form.get("name").to_owned(),
        url: url.into(),
        transport: if form.get("transport") == "sse" { "sse" } else { "http" }.to_owned(),
        api_key: Ok(api_key),
        enabled: true,
        relay: form.optional("relay").is_some(),
    })
}

async fn edit_server(user: &ConsoleUser, owner: Option<&str>, form: &FormFields) -> Result<(), FormError> {
    let old = stored_server(user, owner, form.get("name")).ok_or_else(|| Error::invalid("there is no such server"))?;
    let mut new = read_server(user, owner, form).await?;
    if new.api_key == Ok(None) && form.optional("remove_key").is_none() && old.api_key != Ok(None) {
        let origin = |url: &str| Url::parse(url).map(|url| url.origin());
        // Nobody can read a stored key, and sending it to a server of one's own would be a way to.
        if origin(&old.url) != origin(&new.url) {
            return Err(FormError::new("api_key", "the URL has another host, so type the key again or remove it"));
        }
        new.api_key = old.api_key;
    }
    user.hub.store().edit_server(&user.caller, &new)?;
    if owner.is_some() && new.url != old.url {
        user.hub.store().forget_account(&user.caller, &new.name)?;
    }
    Ok(())
}
