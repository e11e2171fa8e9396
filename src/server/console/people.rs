//! `/people`: who has what, and why.

use axum::extract::{Path, Query};

use super::form::FormFields;
use super::page::{ErrorPage, PageResult};
use super::user::ConsoleUser;
use crate::access::ADMIN;
use crate::clock;
use crate::domain::{Principal, Surface};
use crate::store::{Person, Token};
use crate::value::{Value, json};

fn token_view(token: &Token) -> Value {
    let mut view = json!(token);
    view["is_expired"] = token.expires.is_some_and(|expires| expires <= clock::now()).into();
    view
}

/// What an admin's forms offer.
fn choices(user: &ConsoleUser) -> Value {
    if !user.permissions().is_admin() {
        return Value::Null;
    }
    let snapshot = user.hub.snapshot();
    let catalog = snapshot.catalog();
    let labels = catalog.settings.restricted_surfaces.iter().filter(|surface| matches!(surface, Surface::Custom(_)));
    json!({
        "permissions": catalog.permissions().into_iter().chain([ADMIN.into()]).collect::<Value>(),
        "agents": catalog.agents.keys().collect::<Vec<_>>(),
        "surfaces": labels.collect::<Vec<_>>(),
    })
}

pub async fn list(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    if !user.permissions().is_admin() {
        return render_person(&user, user.caller.name());
    }
    let store = user.hub.store();
    let search = query.get("q").to_lowercase();
    let mut people = store.people()?;
    people.retain(|name, person| {
        let mut words = [name].into_iter().chain(&person.permissions).chain(&person.group_permissions);
        words.any(|word| word.to_lowercase().contains(&search))
    });
    let values = json!({
        "people": Vec::from_iter(&people),
        "query": query,
        "warnings": store.name_case_warnings()?,
    });
    user.render("people", values)
}

pub async fn show(user: ConsoleUser, Path(name): Path<String>) -> PageResult {
    // Any name can be a caller's, so an admin gets a page for each.
    if user.permissions().visible_name().is_some_and(|own| own != name) {
        return Err(ErrorPage::no_such("person named", &name));
    }
    render_person(&user, &name)
}

fn render_person(user: &ConsoleUser, name: &str) -> PageResult {
    let (store, snapshot) = (user.hub.store(), user.hub.snapshot());
    let person: Person = store.people()?.remove(name).unwrap_or_default();
    let mut permissions = Vec::new();
    for permission in &person.permissions {
        let record = store.grant_record(name, permission)?;
        let record = record.map(|row| json!({ "id": row.id, "by": row.caller, "time": clock::format(row.time) }));
        permissions.push(json!({ "name": permission, "record": record }));
    }
    let mappings = snapshot.catalog().settings.auth.iter().flat_map(|auth| &auth.groups);
    for (group, given) in mappings.filter(|(group, _)| person.groups.contains(group)) {
        let current = given.iter().filter(|permission| person.group_permissions.contains(*permission));
        permissions.extend(current.map(|permission| json!({ "name": permission, "group": group })));
    }
    let accounts = snapshot.connections.accounts.iter().filter(|(owner, ..)| owner == name);
    let values = json!({
        "name": name,
        "is_person": matches!(Principal::from(name.to_owned()), Principal::Person(_)),
        "is_known": store.is_known_name(name)?,
        "permissions": permissions,
        "tokens": person.tokens.iter().map(token_view).collect::<Value>(),
        "accounts": accounts.map(|(_, app, _)| app).collect::<Vec<_>>(),
        "person": person,
        "choices": choices(user),
    });
    user.render("person", values)
}
