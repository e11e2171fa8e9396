//! `/people`: grants, tokens and who is signed in.

use super::page::PageResult;
use super::user::{ConsoleUser, FormFields, PostedForm};
use crate::access::ADMIN;
use crate::clock;
use crate::error::{Error, Result};
use crate::store::NewToken;
use crate::value::{HumanDuration, Value, json};

pub async fn list(user: ConsoleUser) -> PageResult {
    let (store, snapshot) = (user.hub.store(), user.hub.snapshot());
    let (mut people, mut tokens, signed_in) = (store.grants()?, store.tokens()?, store.signed_in_users()?);
    tokens
        .iter()
        .map(|token| &token.name)
        .chain(&signed_in)
        .for_each(|name| _ = people.entry(name.clone()).or_default());
    if let Some(visible_name) = user.permissions().visible_name() {
        people.retain(|name, _| name == visible_name);
    }
    tokens.retain(|token| people.contains_key(&token.name));
    let person = |(name, permissions): (&String, _)| json!({ "name": name, "permissions": permissions, "is_signed_in": signed_in.contains(name) });
    let mut values = json!({ "people": people.iter().map(person).collect::<Value>(), "tokens": tokens });
    if user.permissions().is_admin() {
        values["permissions"] = snapshot.catalog().permissions().into_iter().chain([ADMIN.into()]).collect();
        values["agents"] = snapshot.catalog().agents.keys().cloned().collect();
    }
    user.render("people", values)
}

pub async fn submit(PostedForm(user, form): PostedForm) -> PageResult {
    user.require_admin("people")?;
    user.redirect_with_notice("/people", change(&user, &form))
}

fn change(user: &ConsoleUser, form: &FormFields) -> Result<Value> {
    let (store, by, name, permission) = (user.hub.store(), &user.caller, form.get("name"), form.get("permission"));
    match form.get("action") {
        "grant" if permission.is_empty() || permission.contains(char::is_whitespace) => {
            Err(Error::invalid("a permission is one word"))
        }
        "grant" => {
            let is_used = permission == ADMIN || user.hub.snapshot().catalog().permissions().contains(permission);
            let doubt = if is_used { "" } else { " No guard in the hub names that permission." };
            store.grant(by, name, permission).map(|_| format!("{name} holds {permission}.{doubt}").into())
        }
        "revoke" => store.revoke(by, name, permission).map(|_| format!("{name} does not hold {permission}.").into()),
        "sign-out" => store.end_web_sessions_of(by, name).map(|()| format!("{name} is signed out.").into()),
        "revoke-token" => store.revoke_token(by, form.get("id")).map(|_| "The token is revoked.".into()),
        "create-token" => {
            let lasts = form
                .optional("expires")
                .map(|lasts| crate::value::decode::<HumanDuration>(lasts.into()))
                .transpose()?;
            let expires = lasts.map(|lasts| clock::from_now(lasts.0));
            let new = NewToken {
                name: name.into(),
                agent: form.optional("agent"),
                team: None,
                surface: form.optional("surface"),
                expires,
            };
            let (_, token) = store.create_token(by, &new)?;
            Ok(json!({ "text": format!("This is {name}'s token. It is not shown again."), "code": token }))
        }
        _ => Err(Error::invalid("there is no such action")),
    }
}
