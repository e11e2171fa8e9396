//! Bringing a person on, changing what they have, and taking them off.

use std::time::Duration;

use super::filters::path_segment;
use super::form::{FormError, FormFields, PostedForm};
use super::page::PageResult;
use super::user::ConsoleUser;
use crate::access::ADMIN;
use crate::clock::{self, Millis};
use crate::domain::{Principal, Surface};
use crate::error::{Error, Result};
use crate::store::{NewToken, Person, Token};
use crate::value::{HumanDuration, Value, json};

const LINK_LIFETIME: Duration = Duration::from_secs(86_400);
/// Anyone may do these to what is their own.
const OWN_ACTIONS: [&str; 2] = ["revoke-client", "revoke-token"];

type Outcome = Result<Value, FormError>;

pub async fn submit(PostedForm(user, form): PostedForm) -> PageResult {
    let action = form.get("action");
    if !OWN_ACTIONS.contains(&action) {
        user.require_admin("people")?;
    }
    let outcome = apply(&user, &form);
    let path = match action {
        "add" if outcome.is_ok() => format!("/people/{}", path_segment(form.get("name"))),
        "remove" | "erase" if outcome.is_ok() => "/people".to_owned(),
        _ => user.previous_page("/people").to_owned(),
    };
    user.redirect_with_notice(&path, &form, outcome)
}

fn apply(user: &ConsoleUser, form: &FormFields) -> Outcome {
    let (store, by, name) = (user.hub.store(), &user.caller, form.get("name"));
    Ok(match form.get("action") {
        "add" | "link" => create_link(user, form)?,
        "grant" => grant(user, form)?,
        "revoke" => revoke(user, name, form.get("permission"))?,
        "sign-out" => store.end_web_sessions_of(by, name).map(|()| format!("{name} is signed out."))?.into(),
        "create-token" => create_token(user, form)?,
        "replace-token" => replace_token(user, find_token(user, form.get("id"))?)?,
        "revoke-token" => {
            store.revoke_token(by, &find_token(user, form.get("id"))?.id).map(|_| "The token is revoked.")?.into()
        }
        "revoke-client" if store.revoke_oauth_grant(by, form.get("id"), user.permissions().visible_name())? => {
            "The client's access is revoked.".into()
        }
        "revoke-client" => return Err(Error::invalid("there is no such connected client").into()),
        action @ ("remove" | "erase") => remove(user, name, action == "erase")?,
        _ => return Err(Error::invalid("there is no such action").into()),
    })
}

/// Returns the form's name, unless it would be a second person beside one with another spelling.
fn checked_name<'a>(user: &ConsoleUser, form: &'a FormFields) -> Result<&'a str, FormError> {
    let name = form.get("name");
    let people = user.hub.store().people()?;
    match people.keys().find(|other| other.to_lowercase() == name.to_lowercase()) {
        _ if name.is_empty() => Err(FormError::new("name", "this is required")),
        // A browser would take it for a folder, so their page could not be opened.
        None if matches!(name, "." | "..") => Err(FormError::new("name", "this cannot be a name")),
        Some(other) if !people.contains_key(name) => {
            Err(FormError::new("name", format!("the hub already has {other}, and {name} would be another person")))
        }
        _ => Ok(name),
    }
}

fn create_link(user: &ConsoleUser, form: &FormFields) -> Outcome {
    let name = checked_name(user, form)?;
    if !matches!(Principal::resembling(name), Principal::Person(_)) {
        return Err(FormError::new("name", format!("`{name}` is a reserved name")));
    }
    let has_provider = user.hub.snapshot().catalog().settings.auth.is_some();
    if has_provider && name.contains('@') && name != name.to_ascii_lowercase() && form.get("action") == "add" {
        return Err(FormError::new("name", "write the address in lower case, as signing in does"));
    }
    let code = user.hub.store().create_link(&user.caller, name, None, LINK_LIFETIME);
    let code = code.map_err(|error| FormError::of("name", error))?;
    let text = format!("Send this link to {name}. It signs them in once, within a day, and is not shown again.");
    Ok(json!({ "text": text, "code": format!("{}/login/{code}", user.origin) }))
}

fn grant(user: &ConsoleUser, form: &FormFields) -> Outcome {
    let (name, permission) = (checked_name(user, form)?, form.get("permission"));
    if permission.is_empty() || permission.contains([' ', ',', '\t']) {
        return Err(FormError::new("permission", "a permission must be one word"));
    }
    let is_used = permission == ADMIN || user.hub.snapshot().catalog().permissions().contains(permission);
    let warning = if is_used { "" } else { " No guard in the hub names that permission." };
    let is_new =
        user.hub.store().grant(&user.caller, name, permission).map_err(|error| FormError::of("name", error))?;
    Ok(format!("{name} {} {permission}.{warning}", if is_new { "has" } else { "already has" }).into())
}

fn revoke(user: &ConsoleUser, name: &str, permission: &str) -> Result<Value> {
    let store = user.hub.store();
    let has_from_group = store.group_permissions(name)?.contains(permission);
    if permission == ADMIN && !has_from_group {
        check_other_admin(user, name)?;
    }
    store.revoke(&user.caller, name, permission)?;
    Ok(if has_from_group {
        format!("{name} now has {permission} only from a group.")
    } else {
        format!("{name} does not have {permission}.")
    }
    .into())
}

/// Nobody gives up `admin` unless another person has it. Whoever takes it from someone else keeps their own.
fn check_other_admin(user: &ConsoleUser, name: &str) -> Result<()> {
    let is_other_admin = |(other, person): (&String, &Person)| {
        other != name
            && matches!(Principal::from(other.clone()), Principal::Person(_))
            && person.permissions.iter().chain(&person.group_permissions).any(|permission| permission == ADMIN)
    };
    let is_own = name == user.caller.name() && user.caller.principal != Principal::Local;
    if is_own && !user.hub.store().people()?.iter().any(is_other_admin) {
        return Err(Error::denied("you are the only admin").hint("grant `admin` to someone else first"));
    }
    Ok(())
}

fn remove(user: &ConsoleUser, name: &str, erases: bool) -> Result<Value> {
    let store = user.hub.store();
    if !store.is_known_name(name)? {
        return Err(Error::invalid(format!("the hub knows nobody named {name:.200}")));
    }
    if name == user.caller.name() {
        return Err(Error::denied("you cannot remove yourself").hint("another admin can"));
    }
    let removal = store.remove_person(&user.caller, name)?;
    user.hub.refresh_connections()?;
    let mut text = format!("{name} is removed.");
    if erases {
        text += &format!(" Their records now have the name {}.", store.erase_person(&user.caller, name)?.pseudonym);
    }
    let snapshot = user.hub.snapshot();
    let flows = snapshot.catalog().flows.values().filter(|flow| flow.run_as.as_deref() == Some(name));
    let hints: Vec<_> =
        flows.map(|flow| format!("the flow {} still runs as them, without permissions", flow.name)).collect();
    let links = removal
        .runs
        .iter()
        .map(|run| json!({ "text": format!("Cancelled: {}", run.flow), "href": format!("/runs/{}", run.id) }));
    Ok(json!({ "text": text, "hints": hints, "links": links.collect::<Value>() }))
}

fn find_token(user: &ConsoleUser, id: &str) -> Result<Token> {
    let visible_name = user.permissions().visible_name();
    let is_wanted = |token: &Token| token.id == id && visible_name.is_none_or(|name| name == token.name);
    user.hub.store().tokens()?.into_iter().find(is_wanted).ok_or_else(|| Error::invalid("there is no such token"))
}

fn create_token(user: &ConsoleUser, form: &FormFields) -> Outcome {
    let (name, agent, surface) = (checked_name(user, form)?, form.optional("agent"), form.optional("surface"));
    if agent.as_ref().is_some_and(|agent| !user.hub.snapshot().catalog().agents.contains_key(agent)) {
        return Err(FormError::new("agent", "there is no such agent"));
    }
    if surface.as_ref().is_some_and(|label| label.contains([' ', ','])) {
        return Err(FormError::new("surface", "a label is one word, such as slack-channel; most tokens need none"));
    }
    let expires = form.optional("expires").map(|text| parse_expiry(&text)).transpose()?;
    Ok(issue_token(user, &NewToken { name: name.into(), agent, team: None, surface, expires })?)
}

fn parse_expiry(text: &str) -> Result<Millis, FormError> {
    match text.parse::<HumanDuration>() {
        Ok(HumanDuration(lifetime)) if text.ends_with(char::is_alphabetic) && !lifetime.is_zero() => {
            Ok(clock::from_now(lifetime))
        }
        _ => Err(FormError::new("expires", "give a duration with a unit, such as 90d")),
    }
}

/// The new token lasts as long as the old one was made to.
fn replace_token(
    user: &ConsoleUser,
    Token { id, name, agent, team, surface, created, expires }: Token,
) -> Result<Value> {
    user.hub.store().revoke_token(&user.caller, &id)?;
    issue_token(
        user,
        &NewToken { name, agent, team, surface, expires: expires.map(|time| clock::now() + time - created) },
    )
}

fn issue_token(user: &ConsoleUser, token: &NewToken) -> Result<Value> {
    let (_, secret) = user.hub.store().create_token(&user.caller, token)?;
    let trusted = user.hub.snapshot().catalog().settings.restricted_surfaces.clone();
    let untrusted = token.surface.iter().filter(|label| !trusted.contains(&Surface::from(label.to_string())));
    let hints: Vec<_> = untrusted.map(|label| format!("no permission counts on the surface {label}")).collect();
    Ok(
        json!({ "text": format!("This is {}'s token. It is not shown again.", token.name), "code": secret, "hints": hints }),
    )
}
