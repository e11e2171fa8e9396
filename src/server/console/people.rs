//! `/people`: grants, tokens, connected clients and who is signed in.

use super::page::PageResult;
use super::user::{ConsoleUser, FormFields, PostedForm};
use crate::access::ADMIN;
use crate::clock;
use crate::error::{Error, Result};
use crate::store::NewToken;
use crate::value::{HumanDuration, Value, json};

pub async fn list(user: ConsoleUser) -> PageResult {
    let snapshot = user.hub.snapshot();
    let mut people = user.hub.store().people()?;
    if let Some(visible_name) = user.permissions().visible_name() {
        people.retain(|name, _| name == visible_name);
    }
    let tokens: Vec<_> = people.values().flat_map(|person| &person.tokens).collect();
    let clients: Vec<_> = people.values().flat_map(|person| &person.clients).collect();
    let mut values = json!({ "people": Vec::from_iter(&people), "tokens": tokens, "clients": clients });
    if user.permissions().is_admin() {
        values["permissions"] = snapshot.catalog().permissions().into_iter().chain([ADMIN.into()]).collect();
        values["agents"] = snapshot.catalog().agents.keys().cloned().collect();
    }
    user.render("people", values)
}

pub async fn submit(PostedForm(user, form): PostedForm) -> PageResult {
    if form.get("action") == "revoke-client" {
        return user.redirect_with_notice("/people", revoke_client(&user, form.get("id")));
    }
    user.require_admin("people")?;
    user.redirect_with_notice("/people", apply_change(&user, &form))
}

fn revoke_client(user: &ConsoleUser, id: &str) -> Result<Value> {
    if !user.hub.store().revoke_oauth_grant(&user.caller, id, user.permissions().visible_name())? {
        return Err(Error::invalid("there is no such connected client"));
    }
    Ok("The client's access is revoked.".into())
}

/// Returns the notice to show.
fn apply_change(user: &ConsoleUser, form: &FormFields) -> Result<Value> {
    let store = user.hub.store();
    let by = &user.caller;
    let name = form.get("name");
    let permission = form.get("permission");
    match form.get("action") {
        "grant" if permission.is_empty() || permission.contains(char::is_whitespace) => {
            Err(Error::invalid("a permission must be one word"))
        }
        "grant" => {
            let is_used = permission == ADMIN || user.hub.snapshot().catalog().permissions().contains(permission);
            let warning = if is_used { "" } else { " No guard in the hub names that permission." };
            store.grant(by, name, permission).map(|_| format!("{name} has {permission}.{warning}").into())
        }
        "revoke" => {
            store.revoke(by, name, permission)?;
            if store.group_permissions(name)?.contains(permission) {
                return Ok(format!("{name} now has {permission} only from a group.").into());
            }
            Ok(format!("{name} does not have {permission}.").into())
        }
        "sign-out" => store.end_web_sessions_of(by, name).map(|()| format!("{name} is signed out.").into()),
        "revoke-token" => store.revoke_token(by, form.get("id")).map(|_| "The token is revoked.".into()),
        "create-token" => create_token(user, form),
        _ => Err(Error::invalid("there is no such action")),
    }
}

fn create_token(user: &ConsoleUser, form: &FormFields) -> Result<Value> {
    let name = form.get("name");
    let expires = match form.optional("expires") {
        Some(text) => Some(clock::from_now(crate::value::decode::<HumanDuration>(text.into())?.0)),
        None => None,
    };
    let token = NewToken {
        name: name.into(),
        agent: form.optional("agent"),
        team: None,
        surface: form.optional("surface"),
        expires,
    };
    let (_, secret) = user.hub.store().create_token(&user.caller, &token)?;
    Ok(json!({ "text": format!("This is {name}'s token. It is not shown again."), "code": secret }))
}
