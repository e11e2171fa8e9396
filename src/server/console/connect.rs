//! `/connect/<id>`: a person signs in to a service with OAuth.

use std::time::Duration;

use axum::extract::{Path, RawQuery};
use axum::response::{IntoResponse, Redirect};
use serde::{Deserialize, Serialize};
use url::Url;

use super::page::{ErrorPage, PageResult};
use super::user::ConsoleUser;
use crate::connector::oauth::PendingAuthorization;
use crate::domain::{Dispatcher, RemoteAccess, Transport};
use crate::error::{Error, Result};
use crate::store::AuditRow;
use crate::value::{self, json};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(3600);

/// The sign-in that a person has started.
#[derive(Serialize, Deserialize)]
struct PendingConnection {
    link: String,
    app: String,
    pending: PendingAuthorization,
}

pub async fn begin(user: ConsoleUser, Path(link): Path<String>) -> PageResult {
    let ConsoleUser { hub, caller, .. } = &user;
    let app_name = hub.store().use_link(&link, Some(caller))?.app.unwrap_or_default();
    let (app, url, access) = find_app(&user, &app_name)?;
    let redirect_uri = format!("{}/connect/callback", user.origin);
    let pending = PendingAuthorization::begin(hub.store(), &url, &access, &redirect_uri).await;
    let pending = pending.map_err(|error| hub.mask_for(caller).error(error))?;
    let redirect = Redirect::to(pending.authorization_url.as_str()).into_response();
    let connection = PendingConnection { link, app, pending };
    hub.store().set_transient(&pending_connection_key(&user), json!(connection), SIGN_IN_TIMEOUT)?;
    Ok(redirect)
}

fn find_app(user: &ConsoleUser, name: &str) -> Result<(String, Url, RemoteAccess)> {
    let app = user.hub.personal_connector(&user.caller, name)?;
    let Some(Transport::Remote { url, access, .. }) = &app.transport else {
        return Err(Error::invalid("there is nothing to sign in to"));
    };
    Ok((app.name.clone(), Url::clone(url), RemoteAccess::clone(access)))
}

fn pending_connection_key(user: &ConsoleUser) -> String {
    format!("pending connection {}", user.caller.name())
}

/// Finishes a sign-in, but only one that this same person started.
pub async fn callback(user: ConsoleUser, RawQuery(query): RawQuery) -> PageResult {
    let ConsoleUser { hub, caller, .. } = &user;
    let query = query.unwrap_or_default();
    let Some(PendingConnection { link, app, pending }) = take_pending_connection(&user, &query)? else {
        let refusal = Error::denied("this response does not belong to a sign-in that you started")
            .hint("start again from the Connectors page");
        hub.store().record_in_database(&AuditRow::action(caller, "connect-link", json!({})).refused(&refusal))?;
        return Err(refusal.into());
    };
    let key = pending.key.clone();
    let finish = async {
        let (_, url, access) = find_app(&user, &app)?;
        pending.finish(hub.store(), &url, &access, &query).await?;
        hub.store().record_account(caller, &app, &key)?;
        hub.refresh_connections()
    };
    let done_path = format!("/connect/{link}/done");
    if let Err(error) = finish.await {
        return user.redirect_with_notice(&done_path, &Default::default(), Err(error));
    }
    hub.snapshot().notify("connected", format!("{} connected their account to {app}", caller.name()), &link);
    Ok(Redirect::to(&done_path).into_response())
}

/// A callback that does not match leaves it pending.
fn take_pending_connection(user: &ConsoleUser, query: &str) -> Result<Option<PendingConnection>> {
    let (store, key) = (user.hub.store(), pending_connection_key(user));
    let stored: Option<PendingConnection> = store.transient(&key)?.map(value::decode).transpose()?;
    let Some(connection) = stored.filter(|connection| connection.pending.matches_callback(query)) else {
        return Ok(None);
    };
    Ok(store.take_transient(&key)?.map(|_| connection))
}

/// Shows whether the account is connected. It reads the store, so it is right however the person got here.
pub async fn done(user: ConsoleUser, Path(link): Path<String>) -> PageResult {
    let store = user.hub.store();
    let name = user.caller.name();
    let own_link = store.link(&link)?.filter(|link| link.person == *name);
    let Some(app) = own_link.and_then(|link| link.app) else {
        return Err(ErrorPage::not_found(Error::denied("this link is not valid")));
    };
    let (title, text) = match store.connections()?.connected_since(name, &app) {
        Some(_) => ("Connected", format!("Your account is connected to {app}. You can close this page.")),
        None => ("Not connected", format!("Your account is not connected to {app}.")),
    };
    user.render("message", json!({ "title": title, "text": text, "onward": "/connectors" }))
}
