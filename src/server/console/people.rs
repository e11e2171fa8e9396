//! `/people`: grants, tokens and who is signed in.

use super::page::PageResult;
use super::user::{ConsoleUser, FormFields, PostedForm};
use crate::access::ADMIN;
use crate::clock;
use crate::error::{Error, Result};
use crate::store::NewToken;
use crate::value::{HumanDuration, Value, json};

pub async fn list(user: ConsoleUser) -> PageResult {
    let store = user.hub.store();
    let snapshot = user.hub.snapshot();
    let mut people = store.grants()?;
    let mut tokens = store.tokens()?;
    let signed_in = store.signed_in_users()?;
    for name in tokens.iter().map(|token| &token.name).chain(&signed_in) {
        people.entry(name.clone()).or_default();
    }
    if let Some(visible_name) = user.permissions().visible_name() {
        people.retain(|name, _| name == visible_name);
    }
    tokens.retain(|token| people.contains_key(&token.name));
    let people = people.iter().map(|(name, permissions)| {
        json!({ "name": name, "permissions": permissions, "is_signed_in": signed_in.contains(name) })
    });
    let mut values = json!({ "people": people.collect::<Value>(), "tokens": tokens });
    if user.permissions().is_admin() {
        values["permissions"] = snapshot.catalog().permissions().into_iter().chain([ADMIN.into()]).collect();
        values["agents"] = snapshot.catalog().agents.keys().cloned().collect();
    }
    user.render("people", values)
}

pub async fn submit(PostedForm(user, form): PostedForm) -> PageResult {
    user.require_admin("people")?;
    user.redirect_with_notice("/people", apply_change(&user, &form))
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
        "revoke" => store.revoke(by, name, permission).map(|_| format!("{name} does not have {permission}.").into()),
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
