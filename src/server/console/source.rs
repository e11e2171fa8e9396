//! `/source`: a script with numbered lines, for admins.

use axum::extract::Query;

use super::form::FormFields;
use super::page::{ErrorPage, PageResult};
use super::user::ConsoleUser;
use crate::value::json;

pub async fn show(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    user.permissions().require_admin()?;
    let file = query.get("file");
    let text = user.hub.script_text(file).ok_or_else(|| ErrorPage::no_such("script", file))?;
    user.render("source", json!({ "file": file, "lines": text.lines().collect::<Vec<_>>() }))
}
