//! `/connect/<id>`: a person signs in to a service with OAuth.

use axum::extract::{Path, RawQuery};
use axum::response::{IntoResponse, Redirect};

use super::page::{ErrorPage, PageResult};
use super::user::ConsoleUser;
use crate::connector::oauth::Pending;
use crate::domain::{Dispatcher, Transport};
use crate::error::{Error, Result};
use crate::store::AuditRow;
use crate::value::json;

pub struct PendingConnection {
    link: String,
    app: String,
    pending: Pending,
}

pub async fn begin(user: ConsoleUser, Path(link): Path<String>) -> PageResult {
    let (hub, caller) = (&user.hub, &user.caller);
    let app = hub.personal_connector(caller, &hub.store().use_link(&link, Some(caller))?.app.unwrap_or_default())?;
    let Some(Transport::Remote { url, access, .. }) = &app.transport else {
        return Err(Error::invalid("there is nothing to sign in to").into());
    };
    let pending = Pending::begin(hub.store(), url, access, &format!("{}/connect/callback", user.origin)).await;
    let pending = pending.map_err(|error| hub.mask_for(caller).error(error))?;
    let onward = Redirect::to(pending.page.as_str()).into_response();
    user.server
        .console
        .pending_connections
        .lock()
        .insert(caller.name().to_owned(), PendingConnection { link, app: app.name, pending });
    Ok(onward)
}

/// Only the sign-in that this very person began can be finished here.
pub async fn callback(user: ConsoleUser, RawQuery(query): RawQuery) -> PageResult {
    let (hub, caller, query) = (&user.hub, &user.caller, query.unwrap_or_default());
    let is_it = |name: &String, connecting: &mut PendingConnection| {
        *name == caller.name() && connecting.pending.is_answered_by(&query)
    };
    let Some((_, PendingConnection { link, app, pending })) =
        user.server.console.pending_connections.lock().extract_if(is_it).next()
    else {
        let refusal = Error::denied("this answer is to no sign-in of yours").hint("begin again, under Connectors");
        hub.store().record_now(&AuditRow::action(caller, "connect-link", json!({})).refused(&refusal))?;
        return Err(refusal.into());
    };
    let key = pending.key.clone();
    let finished: Result<_> =
        pending.finish(hub.store(), &query).await.and_then(|()| hub.store().record_account(caller, &app, &key));
    let done = format!("/connect/{link}/done");
    if let Err(error) = finished.and_then(|()| hub.refresh_connections()) {
        return user.redirect_with_notice(&done, Err(error));
    }
    hub.snapshot().notify("connected", format!("{} connected their account to {app}", caller.name()), &link);
    Ok(Redirect::to(&done).into_response())
}

/// It says what is stored, whatever led here.
pub async fn done(user: ConsoleUser, Path(link): Path<String>) -> PageResult {
    let (store, name) = (user.hub.store(), user.caller.name());
    let app = store.link(&link)?.filter(|link| link.person == *name).and_then(|link| link.app);
    let app = app.ok_or_else(|| ErrorPage::not_found(Error::denied("this link is not known")))?;
    let (title, text) = match store.connections()?.since(name, &app) {
        Some(_) => ("Connected", format!("Your account is connected to {app}. You can close this page.")),
        None => ("Not connected", format!("Your account is not connected to {app}.")),
    };
    user.render("message", json!({ "title": title, "text": text, "onward": "/connectors" }))
}
